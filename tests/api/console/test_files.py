"""From a dropped file to a fixed reject, and undoing it."""

import gzip
import os
import re
from decimal import Decimal

from playwright.sync_api import expect

from tests.support.server import numbered
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector(".drop").dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


def test_a_first_file_is_stepped_through_and_its_reject_is_fixed(console, server, dataset):
    page = console.page
    rows = "".join(f"{n},{n}00,{n}.5\n" for n in range(1, 30))
    console.open("ingest")
    console.audit()
    page.evaluate(DROP, [f"{dataset}.csv", f"id,zip,amount\n{rows}30,3000\n"])

    console.see("No major issues were found.")
    expect(page.get_by_role("group", name="First rows").locator("tbody tr")).to_have_count(20)
    page.get_by_label("Type of zip").select_option("string")
    page.get_by_label("id is in the key").check()
    console.audit()
    console.press("Start")

    console.has_status("Needs approval")
    assert console.halos() == ["none", "none", "amber"]
    assert console.figures() == {
        "Total rows": "30",
        "Processed": "30",
        "Passed": "29",
        "Failed": "1",
    }
    console.see("Too few fields")
    console.audit()
    console.press("Back")
    console.see("The connection is secure")
    console.audit()
    console.press("Approve")
    console.has_status("Loaded")
    console.see("Load completed")
    assert console.figures() == {"Rows read": "30", "Filtered": "0", "Loaded": "29", "Updated": "0"}
    console.audit()
    assert "Line 31" in console.download("Error file")

    console.press("Correct and send again")
    text = page.get_by_label("Correct the rejected rows")
    expect(text).to_have_value("id,zip,amount\n30,3000\n")
    text.fill("id,zip,amount\n30,3000,7\n")
    console.press("Preview")
    console.see("It exists.")
    console.press("Start")
    console.has_status("Loaded")  # with no stop, as it is not the first
    assert server.rows(dataset)[-1] == (30, "3000", Decimal(7))
    assert server.get(f"datasets/{dataset}")["schema"]["primaryKey"] == ["id"]


def test_corrections_are_previewed_kept_and_open_until_a_file_has_loaded(console, server, dataset):
    page, content = console.page, b"id,name\n1,a\n2,b\n"
    console.open(f"ingest?dataset={dataset}")
    console.choose("a.csv", content)
    page.get_by_label("Type of name").select_option("integer")
    console.see("2 rows checked, 2 rejected")
    page.get_by_label("id is in the key").check()
    page.get_by_label("Write mode").select_option("upsert")
    page.get_by_text("Is it misread?").click()
    with page.expect_response(re.compile("preview.*schema=.*header=true")):
        page.get_by_label("Header row").select_option("true")
    console.press("Start")
    console.has_status("Failed")
    assert server.executions(dataset)[0]["mode"] == "upsert"

    console.open(f"ingest?dataset={dataset}")
    console.choose("a.csv", content)
    page.get_by_label("Type of name").select_option("string")
    console.see("2 rows checked, 0 rejected")
    console.press("Start")
    console.has_status("Needs approval")
    console.press("Approve")
    console.has_status("Loaded")
    assert server.rows(dataset) == [(1, "a"), (2, "b")]
    assert server.get(f"datasets/{dataset}")["schema"]["primaryKey"] == ["id"]


def test_corrected_rows_keep_their_text_under_a_pinned_encoding(console, server, dataset):
    page = console.page
    server.define(dataset, {"id": "integer", "name": "string"}, read={"encoding": "cp1252"})
    rows = "".join(f"{n},a\n" for n in range(200))
    loaded = server.load(dataset, f"id,name\n{rows}x,Müller\n".encode("cp1252"))
    console.open(f"executions/{loaded['id']}")
    console.press("Correct and send again")
    text = page.get_by_label("Correct the rejected rows")
    text.fill("id,name\n200,Łukasz\n")
    console.press("Preview")
    console.see("cannot be written in cp1252")
    console.press("Cancel")
    text.fill("id,name\n200,Müller €\n")
    page.go_back()
    page.go_forward()
    console.press("Preview")
    console.see("It exists.")
    console.press("Start")
    console.has_status("Loaded")
    assert server.rows(dataset)[-1] == (200, "Müller €")


def test_the_definition_editor_tells_of_a_change_made_meanwhile(console, server, dataset):
    server.define(dataset, {"id": "integer"})
    console.open(f"datasets/{dataset}?tab=definition")
    console.press("Edit the definition")
    server.define(dataset, {"id": "integer"}, rules=["id > 0"])
    console.allow("409")
    console.press("Save", console.dialog)
    console.see("Someone has changed it", console.dialog)
    assert server.get(f"datasets/{dataset}")["version"] == 2
    console.confirm("Save")
    assert server.get(f"datasets/{dataset}")["version"] == 3


def test_the_chooser_pinned_options_a_bad_verdict_and_cancel(console, server, dataset):
    page = console.page
    server.define(dataset, {"a": "integer"}, read={"delimiter": ";"})
    console.open(f"ingest?dataset={dataset}")
    page.get_by_label("Files to show").select_option(label="Archives")
    assert ".zip" in page.locator("[type=file]").get_attribute("accept")

    console.choose("b.csv", b"b\n1\n")
    console.see("There was an error during analysis.")
    console.see("Delimiter", page.locator(".pinned"))
    console.press("Cancel")
    assert server.executions(dataset) == []
    console.choose("b.csv.gz", gzip.compress(b"b\n1\n"))
    console.see("There was an error during analysis.")
    page.get_by_label("Write mode").select_option("overwrite")
    console.press("Start")

    console.has_status("Failed")
    assert (console.halos(), server.executions(dataset)[0]["mode"]) == (
        ["none", "red", "none"],
        "overwrite",
    )
    page.get_by_role("link", name="Acquisition").click()
    console.see("Already compressed")


def test_an_upload_outlasts_its_server_and_a_reload_and_can_be_cancelled(
    visit, installation, tmp_path
):
    server = installation.start(max_upload_bytes=20_000_000)
    console = visit(server).sign_in()
    page, file = console.page, tmp_path / "large.csv"
    console.allow("ERR_|status of 503")
    server.define("large", {"id": "integer", "label": "string", "amount": "number"})
    network = page.context.new_cdp_session(page)

    def throttle(speed):
        conditions = {
            "offline": False,
            "latency": 0,
            "downloadThroughput": -1,
            "uploadThroughput": speed,
        }
        network.send("Network.emulateNetworkConditions", conditions)

    def start(speed):
        throttle(-1)
        page.set_input_files("[type=file]", file)
        console.see("No major issues")
        page.get_by_label("Compress while sending").check()
        throttle(speed)
        console.press("Start")
        page.wait_for_url(re.compile("/executions/"))
        return page.url.rpartition("/")[2]

    def received(execution):
        return server.get(f"executions/{execution}")["upload"]["resumable"]["received"]

    console.open("ingest")
    file.write_bytes(os.urandom(20_000_001))
    page.set_input_files("[type=file]", file)
    console.see("Nothing was sent")
    file.write_bytes(numbered(0, 400_000))

    start(100_000)
    expect(page.locator(".orb").first).to_have_attribute("data-halo", "green")
    console.press("Cancel the upload")
    console.has_status("Terminated")

    console.press("Ingest", role="link")
    execution = start(400_000)
    eventually(lambda: received(execution) > 0)
    installation.kill(installation.api)
    console.see("The upload goes on by itself")
    installation.api = installation.spawn("serve", max_upload_bytes=20_000_000)
    installation.wait_for("/readyz")
    eventually(lambda: received(execution) > 1_300_000)
    page.once("dialog", lambda question: question.accept())
    page.reload()
    console.follow("Choose it again")
    assert start(-1) == execution

    console.press("Approve")
    console.has_status("Loaded")
    page.get_by_role("link", name="Acquisition").click()
    console.see(re.compile(r"MB of .* MB, to 2\.\d MB"))
    assert server.sql(f"SELECT count(*), count(DISTINCT id) FROM {server.table('large')}") == [
        (400_000, 400_000)
    ]


def test_rejects_by_page_and_in_detail_with_markup_as_text(console, server, dataset):
    page = console.page
    server.define(dataset, {"n": "integer", MARKUP: "string"})
    rows = f"1,{MARKUP}\n" * 3 + f"{MARKUP},x\n" * 60 + f"1,2,{MARKUP}\n"
    execution = server.load(
        dataset, f"n,{MARKUP}\n{rows}", filename=f"{MARKUP}.csv", warn_percent=100
    )
    failures = page.get_by_role("group", name="Failures").locator("tbody tr")

    console.open(f"executions/{execution['id']}?step=validation")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}.csv")
    expect(failures).to_have_count(50)
    console.see(f'"{MARKUP}" is not an integer')
    console.press("Next page")
    expect(failures).to_have_count(11)
    console.press("Too many fields")
    expect(failures).to_have_count(1)
    console.press("Next")
    console.press("Next")
    expect(page.locator("mark").first).to_have_text(MARKUP)
    console.see(f"1,2,{MARKUP}", page.get_by_role("group", name="Bad records"))
    console.see("Line 65")
    console.audit()
    for path in (
        "",
        f"datasets/{dataset}",
        *(f"datasets/{dataset}?tab={t}" for t in ("rows", "fields", "definition")),
    ):
        console.open(path)
        console.see(MARKUP)
        assert page.locator("main img").count() == 0
        console.audit()
    policy = server.http.get("/console/").headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_a_datasets_history_rows_analysis_and_versions(console, server, dataset):
    page = console.page
    first = server.load(dataset, "n\n9007199254740993\n", filename="a.csv", process_id="night")
    server.load(dataset, "n\n" + "".join(f"{n}\n" for n in range(30_000)), filename="b.csv")
    listed = page.get_by_role("group", name="Executions").locator("tbody tr")

    console.open("datasets")
    page.get_by_label("Search by name").fill(dataset)
    console.see("30,001")
    console.follow(dataset)
    expect(listed).to_have_count(2)
    page.get_by_label("Process id").fill("night")
    page.keyboard.press("Enter")
    expect(listed).to_have_count(1)
    console.follow("Rows")
    console.see("9007199254740993")
    console.press("Export")
    assert console.download("JSON Lines").count("\n") == 30_001
    console.follow("Field analysis")
    console.follow("Analyse every row")
    console.see("30,001", page.locator(".tiles"))
    expect(page.get_by_role("img", name="Histogram of n")).to_be_visible()
    console.open(f"executions/{first['id']}?step=validation")
    console.follow("Field analysis")
    console.see("Of the 1 row of load 1.")

    console.follow("Definition")
    console.press("Edit the definition")
    console.fill(JSON="schema: {fields: [{name: n, type: number}]}")
    console.confirm("Save")
    console.see("Fields in version 2")
    console.follow("Version 1")
    console.see("integer")


def test_each_destructive_action_says_what_it_will_change(console, server, dataset):
    page, dialog = console.page, console.dialog
    for name, rows in (("a", "1\n"), ("b", "2\n3\n"), ("c", "4\n5\n6\n")):
        server.load(dataset, f"n\n{rows}", filename=name)
    server.post(dataset, "n\n7\n", filename="d", hold="true")
    console.open(f"datasets/{dataset}")

    def act(file, action, says):
        console.press(f"Actions on {file}")
        console.press(action)
        console.see(says, dialog)

    act("d", "Terminate", "Nothing of it is loaded")
    console.confirm("Terminate")
    act("b", "Roll back", "2 rows will be deleted")
    assert len(server.rows(dataset)) == 6
    console.confirm("Roll back")
    console.see("Rolled back", page.get_by_role("table"))
    console.press("Actions on b")
    assert "execution.rolled_back" in console.download("Download the log")
    act("b", "Rerun", "judged again")
    console.confirm("Rerun")
    console.has_status("Loaded")

    console.follow(dataset)
    act("c", "Delete", "no row will change")
    dialog.get_by_label("Everything").check()
    console.see("3 rows will be deleted", dialog)
    assert [box.is_checked() for box in dialog.get_by_role("checkbox").all()] == [True] * 3
    console.audit()
    console.confirm("Delete")
    console.open(f"datasets/{dataset}")
    act("a", "Delete", "erased for good")  # the choice is remembered
    page.keyboard.press("Escape")
    assert server.rows(dataset) == [(1,), (2,), (3,)]

    console.press("More")
    console.press("Drop table")
    console.see("with 3 rows", dialog)
    console.fill(Type=dataset)
    console.confirm("Drop table")
    assert not server.get(f"datasets/{dataset}")["has_table"]
