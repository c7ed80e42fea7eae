"""What must hold once the faults have stopped."""

from collections import defaultdict

from tests.campaign.workload import APPENDED, REPLACED
from tests.support.waiting import eventually


def broken_promises(server, workload):
    # A job takes its turn after all that was acknowledged before it.
    broken = [
        f"{name} does not match its log: {answer.text[:400]}"
        for name in workload.tables
        if (answer := server.job(name, "verify", wait=110)).status_code != 200
    ]
    try:
        eventually(
            lambda: (
                not any(
                    server.get("executions", status="running", kind=kind)["items"]
                    for kind in ("load", "rollback")
                )
            ),
            90,
        )
    except AssertionError:
        broken.append("An execution is stuck")
    broken += workload.torn()
    for name, table in workload.tables.items():
        broken += _lost_files(server, workload, name, table)
        broken += _disagreements(server, name, table)
    return broken


def _lost_files(server, workload, name, table):
    kept = {n for n in workload.acknowledged[name] if (name, n) not in workload.rolled_back}
    found = {file for (file,) in server.sql(f"SELECT DISTINCT file FROM {table}")}
    # The last file of a producer may have loaded with no answer.
    unanswered = {len(workload.acknowledged[name])}
    expected = kept if name in APPENDED else {max(kept)} if kept else set()
    if found - unanswered != expected and not (name in REPLACED and found == unanswered):
        yield f"{name} lacks the files {expected - found}, and has {found - expected}"
    history = {each["id"]: each for each in server.pages(f"datasets/{name}/executions")}
    for number, execution_id in workload.acknowledged[name].items():
        execution = history.get(execution_id, {})
        status = history.get(execution.get("duplicate_of"), execution).get("status")
        if status != ("loaded" if number in kept else "rolled_back"):
            yield f"The file {number} of {name} is {status}: {execution.get('error')}"


def _disagreements(server, name, table):
    copies = defaultdict(list)
    for event in server.events(name):
        copies[int(event["sequence"])].append(event)
    if list(copies) != list(range(1, len(copies) + 1)):
        yield f"The events of {name} have a gap, or are out of order"
    if any(each != first for first, *rest in copies.values() for each in rest):
        yield f"Two events of {name} have one sequence number"
    live = {}
    for event, *_ in copies.values():
        if event["type"] == "forebay.load.completed":
            live[event["data"]["load_number"]] = event["data"]["rows"]["good"]
        elif event["type"] == "forebay.execution.rolled_back":
            del live[event["data"]["load_number"]]
    told = dict(sorted(live.items())[-1:]) if name in REPLACED else live
    if told != dict(server.sql(f"SELECT _load, count(*) FROM {table} GROUP BY 1")):
        yield f"The events of {name} do not agree with its table"
