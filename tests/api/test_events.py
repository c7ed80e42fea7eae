"""The events' contract, through clients that are not Forebay's, and the event stream."""

import json
import socket
from itertools import islice
from pathlib import Path

import jsonschema
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event

from forebay import Client
from forebay.schemas.events import EVENT_TYPES

SAMPLE = Path(__file__).parents[1] / "formats/1/log.jsonl"


def messages(response):
    message = {}
    for line in response.iter_lines():
        if line:
            message |= [line.split(": ", 1)]
        else:
            yield message
            message = {}


def test_a_consumer_can_act_on_an_event_alone(server, dataset):
    server.load(dataset, "a\n1\n")
    server.load(dataset, "a\n2\n3\n")

    records = [each for each in server.records("events") if each.key() == dataset.encode()]
    last = records[-1]
    event = from_kafka_event(KafkaMessage(dict(last.headers()), last.key(), last.value()))
    data = event.get_data()

    assert (event.get_type(), event.get_subject()) == ("forebay.load.completed", dataset)
    rows = server.sql(f"SELECT a FROM {data['table']} WHERE {data['where']}")
    assert (rows, data["mode"], data["rows"]["inserted"]) == ([(2,), (3,)], "append", 2)


def test_events_keep_to_their_schemas(server, dataset):
    server.post(dataset, "")
    sampled = (json.loads(line) for line in SAMPLE.read_text().splitlines())
    events = [
        *server.events(dataset),
        *(json.loads(each[-1]) for each in sampled if each[0] == "events"),
    ]
    document = server.http.get("/asyncapi.json").json()
    assert set(document["components"]["messages"]) == set(EVENT_TYPES)
    assert all(each["summary"] for each in document["components"]["messages"].values())
    schemas = {name: server.http.get(f"/schemas/{name}").json() for name in EVENT_TYPES}
    alone = {name: jsonschema.Draft202012Validator(schema) for name, schema in schemas.items()}

    for event in events:
        payload = document["components"]["messages"][event["type"]]["payload"]
        alone[event["type"]].validate(event)
        jsonschema.Draft7Validator({**payload, "components": document["components"]}).validate(
            event
        )
        assert not alone[event["type"]].is_valid({**event, "data": {}})
    assert len({event["type"] for event in events}) >= 20


def test_the_stream_resumes_with_no_gap(server, dataset):
    names, query = [f"{dataset}_{n}" for n in range(4)], {"dataset": f"{dataset}_*"}
    with server.http.stream("GET", "/v1/events", params=query) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        last = next(messages(response))["id"]
    for name in names:
        server.load(name, "a\n1\n")
    expected, heard = [event for name in names for event in server.events(name)], []

    while len(heard) < len(expected):
        with server.http.stream(
            "GET", "/v1/events", params=query, headers={"Last-Event-ID": last}
        ) as response:
            some = list(
                islice(
                    (m for m in messages(response) if "data" in m),
                    min(5, len(expected) - len(heard)),
                )
            )
        heard += [json.loads(each["data"]) for each in some]
        last = some[-1]["id"]

    assert sorted(heard, key=lambda event: event["subject"]) == expected
    assert server.http.get("/v1/events", headers={"Last-Event-ID": "1.2"}).status_code == 400


def test_a_listener_that_reads_nothing_holds_up_nobody(server, dataset):
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.http.base_url.port))
        deaf.sendall(
            f"GET /v1/events HTTP/1.1\r\nAuthorization: Bearer {server.token}\r\n\r\n".encode()
        )
        deaf.recv(1)
        for letter in "abcdef":  # more than the sockets' buffers hold
            server.define(dataset, {"a": {"type": "integer", "description": letter * 1_500_000}})
        server.define(dataset, {"a": "integer"})

        with server.http.stream(
            "GET", "/v1/events", params={"dataset": dataset, "type": "*.load.*"}
        ) as other:
            load = server.load(dataset, "a\n1\n")
            assert load["id"] in next(each for each in messages(other) if "data" in each)["data"]


def test_a_stream_ends_when_its_token_is_revoked(server, dataset):
    reader = server.token_for("reader", {dataset: "read"})
    with reader.http.stream("GET", "/v1/events") as response:
        server.http.delete(f"/v1/tokens/{reader.token.split('_')[1]}")
        server.load(dataset, "a\n1\n")

        assert not any("data" in each for each in messages(response))


def test_the_client_follows_across_a_restart(installation, dataset):
    server = installation.start()
    server.load(dataset, "a\n1\n")
    with Client(server.url, server.token) as client:
        events = client.events(type="forebay.load.completed", after="start")
        assert next(events)[1]["data"]["load_number"] == 1
        installation.kill(installation.api)
        installation.spawn("serve")
        installation.wait_for("/readyz")
        server.load(dataset, "a\n2\n")

        assert next(events)[1]["data"]["load_number"] == 2
