"""A browser's cookie and its CSRF token, and what the console asks of the API."""

import httpx
import pytest

from tests.support.server import numbered


@pytest.fixture
def browser(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        yield http


def test_the_cookie_counts_only_with_its_csrf_token(server, browser, dataset):
    answer = browser.post("/v1/session", headers={"Authorization": f"Bearer {server.token}"})
    csrf, cookie, files = (
        answer.json()["csrf"],
        answer.headers["set-cookie"],
        f"/v1/datasets/{dataset}/files",
    )
    header = {"X-CSRF-Token": csrf}

    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, server.token in cookie) == (
        True,
        True,
        False,
    )
    assert browser.post(files, content="a\n1\n", headers=header).status_code == 200
    assert browser.get(f"/v1/datasets/{dataset}/export", params={"csrf": csrf}).text == "a\n1\n"
    for refused in (
        browser.get("/v1/datasets"),
        browser.post(files, headers={"X-CSRF-Token": "other"}),
        browser.post(files, params={"csrf": csrf}),
        browser.post("/v1/session", headers=header),
        browser.post("/v1/session/tickets", headers=header),
        httpx.get(f"{server.url}/v1/datasets", headers=header, trust_env=False),
    ):
        assert refused.status_code == 401, refused.request


def test_the_link_of_open_works_once(forebay, browser):
    ticket = forebay("open", "--print").stdout.strip().partition("#ticket=")[2]

    answers = [
        browser.post("/v1/session", headers={"Forebay-Ticket": each})
        for each in (ticket, ticket, "é".encode())
    ]
    [cookie] = browser.cookies.values()

    assert [each.status_code for each in answers] == [200, 401, 401]
    assert browser.post("/v1/session", headers={"Forebay-Ticket": cookie}).status_code == 401


def test_rows_as_stored_come_once_each(server, dataset):
    server.load(dataset, numbered(0, 700))

    rows = list(server.pages(f"datasets/{dataset}/rows", order="stored", as_text="true"))

    assert [row["id"] for row in rows] == [str(n) for n in range(700)]


def test_rejects_of_one_cause_are_found_across_a_large_file(server, dataset):
    server.define(dataset, {"a": "integer", "b": "integer"})
    rows = "".join("1,y\n" if n % 2500 == 0 else "x,1\n" for n in range(10_000))
    execution = server.load(dataset, f"a,b\n{rows}", warn_percent=100)
    path = f"executions/{execution['id']}"

    page = server.get(f"{path}/rejects", field="b", code="not_an_integer", limit=3)
    rest = server.get(f"{path}/rejects", field="b", cursor=page["next"])

    assert [each["line"] for each in page["items"] + rest["items"]] == [2, 2502, 5002, 7502]
    assert [
        (c["field"], c["count"], c["first_line"]) for c in server.get(f"{path}/causes")["items"]
    ] == [("a", 9996, 3), ("b", 4, 2)]
    [step] = server.get("activity", since="2000-01-01", dataset=dataset)["items"]
    assert (step["files"], step["loaded"], step["rejected"]) == (1, 0, 10_000)
