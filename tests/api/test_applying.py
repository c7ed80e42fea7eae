"""Recipes and schedules from the command line."""

import json

import pytest


def test_apply_shows_the_difference_asks_and_is_idempotent(forebay, server, dataset, tmp_path):
    def write(password, query):
        (tmp_path / "all.yaml").write_text(
            f"""
- {{kind: schedule, name: nightly, stage: {dataset}_b, cron: 0 3 * * *, enabled: false}}
- {{kind: view, name: {dataset}_b, input: {dataset}_a}}
- {{kind: analysis, name: {dataset}_a, inputs: [{dataset}], sql: {query} FROM {dataset}}}
- {{kind: dataset, name: {dataset}, schema: {{fields: [{{name: at, type: datetime}}]}}}}
- {{kind: source, name: {dataset}, url: "postgresql://u@127.0.0.1:1/d",
   credentials: {{password: "${{WORD}}"}}}}
"""
        )
        return {"WORD": password}

    environment = write("hunter2", "SELECT at")
    assert forebay("apply", ".").returncode == 2  # the variable is not set
    assert forebay("apply", ".", typed="n", **environment).returncode == 1
    assert server.http.get(f"/v1/datasets/{dataset}").status_code == 404
    first = forebay("apply", ".", **environment).stdout
    server.load(dataset, "at\n2024-01-31 08:30\n")
    second = forebay("apply", ".", **environment).stdout
    third = forebay("apply", ".", typed="y", **write("hunter3", "SELECT 1 AS n")).stdout

    assert first.endswith("Applied: 5 new, 0 changed, 0 unchanged.\n")
    assert second == "Nothing to change: 0 new, 0 changed, 5 unchanged.\n"
    assert f"  - sql: SELECT at FROM {dataset}\n  + sql: SELECT 1 AS n FROM {dataset}\n" in third
    assert ("+ credentials: (changed)" in third, "hunter" in first + third) == (True, False)
    job = json.loads(forebay("run", dataset, "--downstream", "--json").stdout)
    assert (job["status"], server.rows(f"{dataset}_b")) == ("completed", [(1,)])
    assert f"{dataset}_b" in forebay("jobs", job["id"]).stdout
    (tmp_path / "all.yaml").write_text(forebay("stage", "show", f"{dataset}_a").stdout)
    assert forebay("apply", "all.yaml").stdout.startswith("Nothing to change")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("schema: {}", "needs a `name`, and a `kind`"),
        ("{kind: view, name: a, inptu: b}", "the view a is not valid"),
        ("[{kind: view, name: a, input: b}, {kind: view, name: b, input: a}]", "cycle: a → b → a"),
        ("[{kind: view, name: a, input: b}, {kind: store, name: a, source: b}]", "again in"),
        ("password: hunter2: x", "at line 1"),
    ],
)
def test_a_wrong_document_stops_it_before_any_change(forebay, tmp_path, text, words):
    (tmp_path / "wrong.yml").write_text(text)

    done = forebay("apply", ".")

    assert (bool(done.returncode), words in done.stderr, "hunter2" in done.stderr) == (
        True,
        True,
        False,
    )


def test_a_scenario_and_its_schedule_by_commands(forebay, dataset):
    def ok(*arguments, **options):
        done = forebay(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    ok("scenario", "save", dataset, "-", piped="kind: scenario\n")
    ok("scenario", "add-operation", dataset, "-", piped="type: sql\nsql: SELECT 6 / ${n} AS share")
    assert ok("scenario", "run", dataset, "--operation", "1", "-p", "n=2").endswith("share\n3\n")
    failed = forebay("scenario", "run", dataset, "-p", "n=0")
    assert (failed.returncode, "division by zero" in failed.stderr) == (1, True)
    assert "completedWithError" in ok("jobs", "--scenario", dataset)

    schedule = ("late", "--scenario", dataset)
    assert forebay("schedule", "save", *schedule, "--every", "1d").returncode == 2  # n has no value
    times = ok(
        "schedule",
        "save",
        *schedule,
        "--cron",
        "0 0 9 L 2 ? 2096",
        "--timezone",
        "Asia/Tokyo",
        "-p",
        "n=1",
    )
    assert times == "Wed 2096-02-29 09:00:00 +0900\n"
    assert ok("schedule", "off", *schedule) == "The schedule late is off.\n"
    ok("scenario", "delete", dataset)
    assert dataset not in ok("schedule", "list") + ok("scenario", "list")
