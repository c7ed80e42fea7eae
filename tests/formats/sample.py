"""The sample log of each format. `python -m tests.formats.sample` records the current one.

Once a format is released its sample never changes: every later release must replay it.
"""

import base64
import gzip
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from forebay.compose.local.stack import LocalStack
from forebay.schemas.facts import FORMAT
from forebay.schemas.settings import Settings
from tests.api.test_tus import create, patch
from tests.streams.reading.unpacking.packing import packed_by
from tests.support.automation import job_in, run, save, start
from tests.support.installation import Installation

TOPICS = ("chunks", "commands", "validations", "events", "access")


def settings_of(number):
    return {"FOREBAY_DATA_SCHEMA": f"format_{number}", "FOREBAY_SECRET_KEY": "of the sample"}


def outcome(installation):
    """What users stored, as they see it. Of an execution, the part that no release may change."""
    server = installation.server
    executions = [*server.pages("executions"), *server.pages("executions", hidden="true")]
    told = ("id", "dataset", "kind", "status", "load_number", "rows", "started_at", "actions")
    rows = "SELECT row_to_json(t)::text FROM {} AS t ORDER BY _load, _line"
    return {
        "datasets": {
            each["name"]: {
                "schema": each["schema"],
                "rows": each["has_table"]
                and [row for (row,) in server.sql(rows.format(each["table"]))],
            }
            for each in server.pages("datasets")
        },
        "recipes": {
            family: {each["name"]: each["recipe"] for each in server.pages(f"{family}s")}
            for family in ("source", "model", "specification", "stage", "scenario")
        },
        "schedules": [each["schedule"] for each in server.pages("schedules")],
        "jobs": [[each["id"], each["status"]] for each in server.pages("jobs")],
        "executions": [
            {**{name: each[name] for name in told}, "rejects": server.rejects(each)}
            for each in executions
        ],
    }


def _files(server):
    types = (
        "n,amount,day,at,clock,flag,text\n"
        "7,1.50,2024-01-31,2024-01-31 08:30,08:30:15,yes,é\n,,,,,,\n8,,,,,no,\n"
    )
    server.load("types", types, filename="types.csv")
    report = (
        "Report\n\nOrt;Betrag;Tag\n"
        "Köln;1.234,5;31.01.2024\nGießen;2,25;01.02.2024\nTotal;1.236,75;\n"
    )
    server.load("report", gzip.compress(report.encode("cp1252")))
    url = create(server, "resumed", 8)
    patch(server, url, 0, b"x\n9\n", **{"Upload-Checksum": "sha1 damaged"})
    for offset, part in ((0, b"a\n1\n"), (4, b"2\n3\n")):
        patch(server, url, offset, part).raise_for_status()
    server.ended({"id": url.rpartition("/")[2]})
    server.token_for("partner", {"plain": "upload"}, expires_in="1s")
    server.load("fixed", "id   name      size\n1    one       10\n22   twenty    200\n")
    server.load("json", '{"data": [{"data": 1, "o": {"k": [1]}}, {"data": 2, "late": "x"}]}')
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, "x"], [2.5, "y"]):
        book.active.append(row)
    book.save(workbook := io.BytesIO())
    server.load("workbook", workbook.getvalue())
    pq.write_table(pa.table({"a": [1, None], "b": [0.1, 2.0]}), parquet := io.BytesIO())
    server.load("parquet", parquet.getvalue())
    server.http.put("/v1/datasets/archive/archive-password", json={"password": "sample"})
    server.load(
        "archive", packed_by("zip -P sample", {"1.csv": b"a,b\n1,2\n", "2.csv": b"b;a\n3,5;4\n"})
    )


def _history(server, schema):
    fields, key = {"id": "integer", "v": "string", "d": "duration"}, {"primaryKey": ["id"]}
    server.define("keyed", fields, key, rules=["id < 50"], filters=[{"exclude": "v == 'test'"}])
    held = server.post(
        "keyed", "id,v,d\n1,a,P1D\n2,b,\n2,again,\n3,test,\n99,c,\n4\n5,e,\n", fail_percent=90
    )
    server.do(held.json()["execution"], "approve")
    undone = server.load("keyed", "id,v\n1,wrong\n6,wrong\n", mode="upsert")
    corrected = server.load("keyed", "id,v\n2,slip\n", mode="upsert")
    server.define("keyed", {**fields, "id": "number", "more": "date"}, key)
    server.load("keyed", "id,more\n2,2024-02-29\n7.5,\n", mode="upsert")
    server.do(undone, "rollback")
    server.load("keyed", "id,v\n2,right\n", replaces=corrected["id"])

    first = server.load("plain", "a\n1\n")
    server.load("plain", "a\n1\n")
    server.do(first, "rerun")
    server.post("plain", "a\nx\n")
    server.load("plain", "a\n2\n", dry_run="true")
    server.delete(server.load("plain", "a\n3\n4\n", mode="overwrite"), "everything")
    server.delete(server.load("plain", "a\n5\n"), "log")
    server.do(server.post("plain", "a\n1\n2\n3\n4\nx\n").json()["execution"], "terminate")
    server.job("plain", "rebuild")
    server.load("dropped", "a\n1\n")
    server.drop("dropped")
    server.sql(
        f"CREATE TABLE {schema}.own (id serial PRIMARY KEY, name varchar(9) UNIQUE, price real);"
        f"INSERT INTO {schema}.own (name, price) VALUES ('a', 0.1)"
    )
    server.job("own", "adopt", table_schema=schema)
    server.load("own", "name,price\nb,2\n")


def _automation(server):
    server.load("visits", "page,seconds\nhome,1\nshop,3\n")
    save(server, "view", "slow", input="visits", where="seconds > 2", incremental=True)
    save(server, "analysis", "total", inputs=["visits"], sql="SELECT sum(seconds) FROM visits")
    run(server, "visits", downstream="true")
    schedule = {"cron": "0 0 18 LW * ?", "timezone": "Europe/Berlin", "enabled": False}
    server.http.put("/v1/stages/total/schedules/monthly", json=schedule).raise_for_status()
    save(server, "source", "drop", url="s3://bucket/*.csv", credentials={"key": "k", "secret": "s"})
    save(server, "model", "pair", columns=[{"name": "a", "type": "integer"}])
    save(server, "specification", "echo", sql="SELECT ${n} AS n", target={"dataset": "echoed"})
    calls = [{"type": "specification", "specification": "echo"}]
    save(server, "scenario", "once", parameters={"n": "1"}, operations=calls)
    job_in(start(server, "once", wait=60), "completed")
    server.http.delete("/v1/models/pair").raise_for_status()


def _record(installation, folder):
    installation.environment |= settings_of(FORMAT)
    server = installation.start()
    _files(server)
    _history(server, f"format_{FORMAT}")
    _automation(server)
    installation.settled_history()
    folder.mkdir(exist_ok=True)
    with (folder / "log.jsonl").open("w") as log:
        for topic in TOPICS:
            for each in sorted(server.records(topic), key=lambda r: (r.partition(), r.offset())):
                value = each.value()
                text = value and (base64.b64encode(value) if topic == "chunks" else value).decode()
                record = [
                    topic,
                    each.partition(),
                    each.offset(),
                    each.key().decode(),
                    None if value is None else text or "",
                ]
                print(json.dumps(record), file=log)
    (folder / "outcome.json").write_text(json.dumps(outcome(installation)) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        stack = LocalStack(Settings(data_dir=scratch))
        try:
            stack.start(service=False)
            with Installation(stack, Path(scratch), show_log=False) as installation:
                _record(installation, Path(__file__).with_name(str(FORMAT)))
        finally:
            stack.stop()
