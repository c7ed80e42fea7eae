"""Pipelines, scenarios, tokens, and the empty pages before there are any."""

import re

from playwright.sync_api import expect

from tests.support.automation import save


def test_a_pipeline_is_made_run_scheduled_and_watched(visit, installation):
    server = installation.start()
    console = visit(server).sign_in()
    page, dialog = console.page, console.dialog
    for path, words in (
        ("", "No datasets yet"),
        ("activity", "Nothing has been sent yet"),
        ("scenarios", "No scenarios yet"),
        ("access", "No tokens yet"),
        ("pipelines", "No stages yet"),
    ):
        console.open(path)
        console.see(words)
        console.audit()
    load = server.load("orders", "n\n1\n2\n")
    save(server, "view", "large", input="total", where="total > 1")

    console.press("New stage")
    console.fill(
        Name="total", Inputs="orders", SQL="SELECT sum(n) AS total FROM orders, pg_sleep(1.5)"
    )
    console.audit()
    console.confirm("Save")
    total, large = (
        page.get_by_role("group", name=name)
        for name in ("total, after orders", "large, after total")
    )
    console.press("Run", total)
    console.confirm("Run")
    console.see("Running", total)
    console.see("Completed", large)
    assert server.rows("large") == [(3,)]
    server.do(load, "rollback")
    console.see("Stale", large)
    console.press("Rebuild", total)
    console.confirm("Rebuild")
    expect(total.get_by_text("Stale")).to_be_hidden()

    console.press("Add schedule")
    console.fill(Name="leap", Cron="0 0 9 L 2 ? 2096", Time_zone="Asia/Tokyo")
    console.see("Wed, 29 Feb 2096 at 09:00:00", dialog)
    console.audit()
    console.confirm("Save")
    page.get_by_role("switch").click()
    console.see("Switched off")
    assert server.get("stages/total/schedules/leap")["schedule"]["enabled"] is False
    console.audit()
    console.press("Executions", large, "link")
    console.see("large.jsonl")


def test_a_scenario_is_built_tried_and_run(console, server, dataset):
    page, dialog = console.page, console.dialog
    console.allow("status of 422")  # if the failing job has ended by the time of its first answer

    def make(family, **values):
        console.open(f"scenarios?tab={family}")
        console.press(f"New {family}")
        console.fill(Name=dataset, **values)

    make("source", Kind="url", URL="postgresql://someone@127.0.0.1:1/none")
    console.press("Add credential")
    console.fill(Name_of_credential="password", Value_of="hunter2")
    console.confirm("Save")
    assert server.get(f"sources/{dataset}")["has_credentials"]
    make("model", Name_of_column="price", Type_of="number")
    console.audit()
    console.confirm("Save")
    make(
        "specification",
        SQL="SELECT sum(price) / ${by} AS share FROM lines",
        The_rows_go="dataset",
        Target_dataset=dataset,
    )
    console.confirm("Save")
    make("scenario")
    console.confirm("Save")

    console.see("No operations yet")
    console.press("Edit")
    console.press("Add parameter")
    console.press("Add input table")
    console.fill(Name_of_parameter="by", Name_of_input="lines", Model_of=dataset)
    console.confirm("Save")
    console.see("Temporary table")
    console.press("Add operation")
    console.fill(Type="specification", Specification=dataset)
    console.confirm("Save")
    console.press("Actions on operation 1")
    console.press("Insert before")
    console.fill(Type="check", The_rows_come="input", Input_table="lines", Rules="price > 0")
    console.audit()
    console.confirm("Save")
    expect(page.locator("ol.steps.padded .line .strong")).to_have_text(["lines", dataset])

    console.press("Run operation 2")
    console.fill(Records='[{"price": 0.30000000000000000004}]')
    console.confirm("Run")
    console.see("0.30000000000000000004", page.get_by_role("group", name="First rows"))
    console.audit()
    for by, status in (("0", "Completed with error"), ("2", "Completed")):
        console.press("Run all")
        console.fill(by=by, Records='[{"price": 10}]')
        console.confirm("Run")
        console.has_status(status)
        console.audit()
        console.follow(dataset)
    assert server.rows(dataset) == [(5,)]
    page.locator("summary", has_text="Completed with error").click()
    console.see("division by zero")

    console.press("Actions on operation 2")
    console.press("Delete")
    console.see("leaves the scenario", dialog)
    console.confirm("Delete")
    expect(page.locator("ol.steps.padded > li")).to_have_count(1)


def test_a_new_recipe_does_not_replace_one_of_its_name(console, server, dataset):
    save(server, "specification", dataset, sql="SELECT 1")
    console.allow("status of 409")
    console.open("scenarios?tab=specification")
    console.press("New specification")
    console.fill(Name=dataset, SQL="SELECT 2")

    for _ in range(2):
        with console.page.expect_response(re.compile("if_version=0")):
            console.press("Save", console.dialog)
        console.see("That name is taken.", console.dialog)

    assert server.get(f"specifications/{dataset}")["version"] == 1


def test_editing_an_operation_keeps_a_rule_of_several_lines(console, server, dataset):
    rules = ["n > 0\nAND n < 9 -- a digit", "n <> 5"]
    check = {"type": "check", "table": "before", "rules": rules}
    save(server, "scenario", dataset, operations=[check])
    console.open(f"scenarios/{dataset}")
    console.press("Actions on operation 1")
    console.press("Edit", console.page.locator("ol.steps.padded"))
    console.fill(Table="after")
    console.confirm("Save")

    [saved] = server.get(f"scenarios/{dataset}")["recipe"]["operations"]
    assert (saved["table"], saved["rules"]) == ("after", rules)


def test_a_token_is_made_signs_in_by_keyboard_and_is_revoked(console, visit, server, dataset):
    server.load(dataset, "n\n1\n")
    console.open("access")
    console.press("New token")
    console.fill(Sender=dataset, Datasets_of=dataset)
    console.audit()
    console.press("Make the token")
    secret = console.dialog.get_by_label("Secret").input_value()
    console.confirm("Close")

    partner = visit(server)
    partner.allow("status of 401")
    partner.open(f"datasets/{dataset}")
    partner.audit()
    for typed in ("wrong", secret):
        partner.page.get_by_label("Token").fill(typed)
        partner.page.keyboard.press("Enter")
        partner.see("That token is wrong" if typed == "wrong" else "No file has been sent yet")
    assert partner.page.get_by_role("link", name=re.compile("^(Access|Rows)$")).count() == 0
    partner.page.keyboard.press("Tab")
    partner.page.keyboard.press("Tab")
    partner.page.keyboard.press("Enter")
    partner.see("Drop a file here")
    partner.open("")

    console.press(f"Revoke the token of {dataset}")
    console.confirm("Revoke")
    partner.see("Sign in to Forebay")
    console.press("Sign out")
    console.see("Sign in to Forebay")
    assert console.page.context.cookies() == []
