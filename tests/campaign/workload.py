"""Producers that retry as the manual says, and a reader that looks for half a load."""

import random
import threading
from contextlib import suppress
from itertools import count

import httpx
import psycopg

APPENDED = ("append_0", "append_4")
# Each file of these has the same keys, so a whole table is one file's.
REPLACED = {"upserted": "upsert", "overwritten": "overwrite"}
KEYS = 200


class Workload:
    def __init__(self, server, seed, report):
        self._server, self._report = server, report
        self._stop = threading.Event()
        # For each dataset, its acknowledged files' executions by the files' numbers.
        self.acknowledged = {name: {} for name in (*APPENDED, *REPLACED)}
        self.rolled_back = set()
        fields = dict.fromkeys(("file", "size", "n"), "integer")
        self.tables = {
            name: server.define(name, fields, {"primaryKey": ["n"]} if name in REPLACED else {})[
                "table"
            ]
            for name in self.acknowledged
        }
        self._threads = [
            threading.Thread(target=self._produce, args=(name, random.Random(f"{seed} {name}")))
            for name in self.acknowledged
        ] + [threading.Thread(target=self._read)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _produce(self, dataset, chance):
        mode = REPLACED.get(dataset, "append")
        for number in count():
            if self._stop.wait(chance.uniform(0, 0.3)):
                return
            size = KEYS if dataset in REPLACED else chance.choice([1, 10, 10, 100, 100, 500])
            rows = "".join(f"{number},{size},{n}\n" for n in range(size))
            ugly = f"{number},{size},ugly\n" * (dataset in APPENDED and size >= 100)
            execution = self._until_acknowledged(
                f"/v1/datasets/{dataset}/files?mode={mode}&wait={chance.choice([0, 5])}",
                content=f"file,size,n\n{rows}{ugly}",
                headers={"Idempotency-Key": f"{dataset}/{number}"},
            )
            if execution is None:
                return
            self.acknowledged[dataset][number] = execution["id"]
            self._report.files += 1
            if execution["status"] == "loaded" and chance.random() < 0.15:
                self.rolled_back.add((dataset, number))
                self._until_acknowledged(
                    f"/v1/executions/{execution['id']}/rollback?wait=5", patient=True
                )
                self._report.rollbacks += 1

    def _until_acknowledged(self, path, patient=False, **request):
        for _ in range(1000):
            with suppress(httpx.TransportError):
                answer = self._server.http.post(path, **request)
                if answer.is_success:
                    return answer.json()
                # A restored database has yet to learn of the execution again.
                if answer.status_code not in (503, 404 if patient else 503):
                    self._report.broken.append(f"{path}: {answer.text[:400]}")
                    return None
            if self._stop.wait(0.3) and self._report.broken:
                return None
        self._report.broken.append(f"{path} was never acknowledged")
        return None

    def _read(self):
        while not self._stop.wait(0.25):
            with suppress(psycopg.Error):
                self._report.broken += self.torn()
                self._report.snapshots += 1

    def torn(self):
        return [
            f"{name} has {rows} rows of the file {file}, whose size is {size}"
            for name, table in self.tables.items()
            for file, size, rows in self._server.sql(
                f"SELECT file, size, count(*) FROM {table} GROUP BY 1, 2 HAVING count(*) <> size"
            )
        ]
