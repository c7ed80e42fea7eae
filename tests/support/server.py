"""A running Forebay as its users see it: over HTTP, in PostgreSQL and in Kafka."""

import http.client
import json
import select
import uuid
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import psycopg
from confluent_kafka import Consumer, TopicPartition

from tests.support.waiting import eventually


class Server:
    def __init__(self, url, token, dsn, kafka, prefix="forebay", verify=False):
        self.url, self.token, self.dsn, self.kafka, self.prefix = url, token, dsn, kafka, prefix
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=120,
            trust_env=False,
            verify=verify,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def token_for(self, name, grants, **more):
        """A server that is called with a new token. `grants` maps patterns to roles and powers."""
        roles = ("upload", "read", "execute", "administer")
        listed = [
            {
                "datasets": pattern,
                "roles": [w for w in words.split() if w in roles],
                "may": [w for w in words.split() if w not in roles],
            }
            for pattern, words in grants.items()
        ]
        made = self.http.post("/v1/tokens", json={"name": name, "grants": listed, **more})
        return Server(
            self.url, made.raise_for_status().json()["secret"], self.dsn, self.kafka, self.prefix
        )

    def get(self, path, **query):
        return self.http.get(f"/v1/{path}", params=query).raise_for_status().json()

    def pages(self, path, **query):
        page = self.get(path, limit=200, **query)
        yield from page["items"]
        while page["next"]:
            page = self.get(path, limit=200, cursor=page["next"], **query)
            yield from page["items"]

    def post(self, dataset, content, **query):
        return self.http.post(f"/v1/datasets/{dataset}/files", content=content, params=query)

    def load(self, dataset, content, **query):
        response = self.post(dataset, content, **query)
        assert response.status_code == 200, response.text
        return response.json()

    def act(self, execution, action, **query):
        return self.http.post(f"/v1/executions/{execution['id']}/{action}", params=query)

    def do(self, execution, action, **query):
        response = self.act(execution, action, **query)
        assert response.status_code == 200, response.text
        return response.json()

    def job(self, dataset, action, **query):
        return self.http.post(f"/v1/datasets/{dataset}/{action}", params=query)

    def delete(self, execution, scope, **query):
        return self.http.delete(
            f"/v1/executions/{execution['id']}", params={"scope": scope, **query}
        )

    def drop(self, dataset):
        return self.http.delete(f"/v1/datasets/{dataset}/table", params={"confirm": dataset})

    def again(self, execution):
        """As it stands now."""
        return self.get(f"executions/{execution['id']}")

    def put(self, dataset, definition):
        return self.http.put(f"/v1/datasets/{dataset}", json=definition)

    def define(self, dataset, fields, schema=None, **rest):
        """`fields` maps each name to its type, or to the rest of its descriptor."""
        described = [
            {"name": name, **({"type": field} if isinstance(field, str) else field)}
            for name, field in fields.items()
        ]
        response = self.put(dataset, {"schema": {"fields": described, **(schema or {})}, **rest})
        assert response.status_code == 200, response.text
        return response.json()

    def types(self, dataset):
        return {f["name"]: f["type"] for f in self.get(f"datasets/{dataset}")["schema"]["fields"]}

    def executions(self, dataset):
        response = self.http.get(f"/v1/datasets/{dataset}/executions")
        return [] if response.status_code == 404 else response.raise_for_status().json()["items"]

    def latest(self, dataset, test):
        """The dataset's newest execution, once it passes the test."""
        return eventually(lambda: next(filter(test, self.executions(dataset)[:1]), None))

    def ended(self, execution):
        def look():
            found = self.http.get(f"/v1/executions/{execution['id']}", params={"wait": 1})
            return found.is_success and found.json()["status"] != "running" and found.json()

        return eventually(look, 120)

    def rejects(self, execution, **query):
        return self.get(f"executions/{execution['id']}/rejects", limit=1000, **query)["items"]

    def sql(self, statement, *arguments):
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            cursor = connection.execute(statement, arguments or None)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def transaction(self):
        with psycopg.connect(self.dsn) as connection:
            yield connection

    def table(self, dataset):
        return self.get(f"datasets/{dataset}")["table"]

    def rows(self, dataset):
        """In the order they were sent, without the two origin columns."""
        with psycopg.connect(self.dsn) as connection:
            cursor = connection.execute(
                f"SELECT * FROM {self.table(dataset)} ORDER BY _load, _line"
            )
            own = [n for n, c in enumerate(cursor.description) if c.name not in ("_load", "_line")]
            return [tuple(row[n] for n in own) for row in cursor]

    def records(self, topic):
        """Everything in a topic so far, through a client that is not Forebay's."""
        consumer = Consumer(
            {
                **self.kafka,
                "group.id": uuid.uuid4().hex,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,
            }
        )
        name = f"{self.prefix}.{topic}"
        try:
            numbers = consumer.list_topics(name, 30).topics[name].partitions
            places = [TopicPartition(name, number, 0) for number in numbers]
            consumer.assign(places)
            records, left = [], len(places)
            while left:
                record = consumer.poll(60)
                if record.error():  # the end of a partition
                    left -= 1
                    consumer.pause([TopicPartition(name, record.partition())])
                else:
                    records.append(record)
            return records
        finally:
            consumer.close()

    def events(self, dataset):
        records = self.records("events")
        return [json.loads(each.value()) for each in records if each.key() == dataset.encode()]

    def open_upload(self, dataset, **query):
        return OpenUpload(self, "POST", f"/v1/datasets/{dataset}/files?{urlencode(query)}", {})


class OpenUpload:
    """A request whose body is sent when the test says."""

    def __init__(self, server, method, path, headers):
        self._connection = http.client.HTTPConnection(
            server.url.removeprefix("http://"), timeout=120
        )
        self._connection.putrequest(method, path)
        for name, value in headers.items():
            self._connection.putheader(name, value)
        self._connection.putheader("Authorization", f"Bearer {server.token}")
        self._connection.putheader("Transfer-Encoding", "chunked")
        self._connection.endheaders()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._connection.close()

    def send(self, data):
        self._connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def is_answered(self):
        return bool(select.select([self._connection.sock], [], [], 0)[0])

    def answer(self):
        response = self._connection.getresponse()
        return response.status, json.loads(response.read() or "null")

    def finish(self):
        self.send(b"")
        return self.answer()


def numbered(start, stop, header=True):
    """A file of about 40 bytes a row."""
    rows = "".join(f"{n},item number {n} of the file,{n % 1000}.25\n" for n in range(start, stop))
    return (("id,label,amount\n" if header else "") + rows).encode()
