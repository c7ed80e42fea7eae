"""Tokens, roles, and what one partner can learn of another."""

import hashlib
import re
import socket
from contextlib import ExitStack

import httpx
import pytest

from tests.api.test_tus import PART, TUS, create, encoded
from tests.support.waiting import eventually

U, R, X, A = "upload", "read", "execute", "administer"
ANY, OPEN, ALL_DATASETS = {U, R, X, A}, None, set()
RECIPES = ("sources", "models", "specifications", "stages", "scenarios")
# Who may call each route. `upload` is on an execution of its own here.
ALLOWED = {
    "post /v1/datasets/{name}/files": {U, A},
    "post /v1/preview": {U, A},
    "options /v1/uploads": OPEN,
    "post /v1/uploads": {U, A},
    **{f"{method} /v1/uploads/{{id}}": {U, A} for method in ("head", "patch", "post", "delete")},
    "get /v1/datasets": ANY,
    "get /v1/datasets/{name}": ANY,
    "get /v1/datasets/{name}/executions": ANY,
    "get /v1/executions": ANY,
    "get /v1/status": ANY,
    "get /v1/executions/{id}": ANY,
    **{
        f"get /v1/executions/{{id}}/{part}": ANY
        for part in ("rejects", "causes", "error-file", "rejected-rows")
    },
    **{f"get /v1/datasets/{{name}}/{part}": {R, A} for part in ("rows", "export", "analysis")},
    "get /v1/executions/{id}/analysis": {R, A},
    "get /v1/events": {R, A},
    "get /v1/executions/{id}/log": {X, A},
    **{
        f"post /v1/executions/{{id}}/{action}": {X, A}
        for action in ("approve", "terminate", "rerun", "rollback")
    },
    **{
        f"post /v1/datasets/{{name}}/{action}": {X, A}
        for action in ("rollback", "rebuild", "verify")
    },
    "put /v1/datasets/{name}": {A},
    "put /v1/datasets/{name}/archive-password": {A},
    "delete /v1/datasets/{name}/table": {A},
    "delete /v1/executions/{id}": {A},
    "post /v1/datasets/{name}/adopt": ALL_DATASETS,
    "delete /v1/datasets/{name}": {A},
    **{f"get /v1/{plural}": ANY for plural in (*RECIPES, "schedules", "jobs")},
    **{f"get /v1/{plural}/{{name}}": {R, X, A} for plural in RECIPES},
    **{
        f"{method} /v1/{plural}/{{name}}": {A} for plural in RECIPES for method in ("put", "delete")
    },
    "get /v1/sources/{name}": ANY,
    "put /v1/sources/{name}": ALL_DATASETS,
    "delete /v1/sources/{name}": ALL_DATASETS,
    **{
        f"{method} /v1/{plural}/{{name}}/schedules/{{schedule}}": {R, X, A}
        if method == "get"
        else {A}
        for plural in ("stages", "scenarios")
        for method in ("get", "put", "delete")
    },
    "post /v1/schedules/preview": ANY,
    **dict.fromkeys(("get /v1/summaries", "get /v1/activity", "post /v1/session/tickets"), ANY),
    **{f"{method} /v1/session": ANY for method in ("post", "get", "delete")},
    "get /v1/datasets/{name}/versions": {R, X, A},
    "post /v1/scenarios/{name}/operations": {A},
    "put /v1/scenarios/{name}/operations/{operation}": {A},
    "delete /v1/scenarios/{name}/operations/{operation}": {A},
    "post /v1/scenarios/{name}/operations/{operation}/run": {X, A},
    "post /v1/scenarios/{name}/run": {X, A},
    "post /v1/stages/{name}/run": {X, A},
    "post /v1/stages/{name}/rebuild": {X, A},
    "get /v1/jobs/{id}": {R, X, A},
    "get /v1/tokens": ALL_DATASETS,
    "post /v1/tokens": ALL_DATASETS,
    "delete /v1/tokens/{token}": ALL_DATASETS,
    **dict.fromkeys(
        (
            "get /healthz",
            "get /readyz",
            "get /metrics",
            "get /openapi.json",
            "get /asyncapi.json",
            "get /schemas/{event}",
        ),
        OPEN,
    ),
}


def routes(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return sorted(f"{method} {path}" for path, operations in paths.items() for method in operations)


def call(http, route, dataset, execution_id):
    method, path = route.split()
    values = {"name": dataset, "id": execution_id, "token": "x", "event": "forebay.load.completed"}
    values |= {"schedule": "x", "operation": "x"}
    query = {
        "/v1/events": {"follow": "false", "after": "start"},
        "/v1/activity": {"since": "2000-01-01"},
        "/v1/preview": {"dataset": dataset},
    }.get(path)
    headers = {**TUS, "Upload-Length": "0", "Upload-Metadata": encoded(dataset=dataset)}
    return http.request(method, path.format(**values), params=query, headers=headers)


def test_the_table_has_every_route(server):
    assert routes(server) == sorted(ALLOWED)


@pytest.mark.parametrize("role", [U, R, X, A])
def test_every_route_with_every_role(server, dataset, role):
    server.define(dataset, {"a": "integer"})
    own = server.token_for(dataset, {dataset: U}).load(dataset, "a\n1\n")
    http = server.token_for(dataset, {f"{dataset[:-1]}*": role, f"*:{dataset}": role}).http

    for route in routes(server):
        status = call(http, route, dataset, own["id"]).status_code
        assert (status == 403) == (ALLOWED[route] is not OPEN and role not in ALLOWED[route]), route
        assert status not in (401, 500), route


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer", "Bearer fb_x_y"])
def test_every_route_but_the_open_ones_needs_a_token(server, header):
    with httpx.Client(
        base_url=server.url, headers={"Authorization": header} if header else {}, trust_env=False
    ) as http:
        for route in routes(server):
            is_open = ALLOWED[route] is OPEN and not (header and route == "get /metrics")
            assert (call(http, route, "x", "x").status_code == 401) != is_open, route


def test_a_partner_learns_nothing_of_another(server, dataset):
    theirs, shared = f"{dataset}_theirs", f"{dataset}_shared"
    server.define(theirs, {"a": "integer"}, expect_every="1s")
    server.define(shared, {"a": "integer"})
    other = server.token_for("other_partner", {theirs: U, shared: U})
    executions = []
    for name in (theirs, shared):
        executions += [
            other.load(name, "a\n1\n2\n", filename="secret.csv"),
            other.post(name, "a\n1\n2\n3\n4\nsecret\n", filename="secret2.csv").json()["execution"],
            other.post(name, "a\nsecret\n", filename="secret3.csv").json()["execution"],
            {"id": create(other, name, 9).rpartition("/")[2]},
        ]
    eventually(lambda: server.get(f"datasets/{theirs}")["late"])
    nosy = server.token_for("nosy", {f"{dataset}_own*": A, shared: "upload replace"})
    nosy.load(f"{dataset}_own", "a\n1\n")

    def seen(response):
        return response.status_code, response.text

    for route in routes(server):
        for execution in executions if "{id}" in route else executions[:1]:
            answer = seen(call(nosy.http, route, theirs, execution["id"]))
            assert (
                not re.search(f"secret|other_partner|{theirs}|{execution['id']}", answer[1])
                or route.endswith(".json")
                or "/schemas" in route
            ), route
            if "{id}" in route or "{name}" in route:
                assert answer == seen(call(nosy.http, route, f"{dataset}_absent", "absent")), route
    assert "forebay_rows_total" not in nosy.http.get("/metrics").text
    assert nosy.executions(shared) == []
    assert (
        nosy.post(shared, "a\n5\n", replaces=executions[4]["id"]).json()["code"] == "cannot_replace"
    )
    assert nosy.load(shared, "a\n1\n2\n", filename="secret.csv")["holds"] == []
    refers = {"foreignKeys": [{"fields": "a", "reference": {"resource": theirs, "fields": "a"}}]}
    for definition in (
        {"schema": {"fields": [{"name": "a"}], **refers}},
        {"schema": {"fields": [{"name": "a"}]}, "table_name": theirs},
    ):
        assert nosy.put(f"{dataset}_own2", definition).status_code == 403


@pytest.mark.parametrize(
    ("power", "query"),
    [
        ("overwrite", {"mode": "overwrite"}),
        ("upsert", {"mode": "upsert"}),
        ("force", {"force": "true"}),
        ("replace", {}),
        *(("loosen", {name: 99}) for name in ("warn_percent", "fail_percent")),
        ("loosen", {"max_rejects": 10**9}),
        ("create", {}),
    ],
)
def test_an_upload_does_only_what_it_is_granted(server, dataset, power, query):
    plain = server.token_for(dataset, {dataset: U, "elsewhere": f"upload {power}"})
    if power != "create":
        server.define(dataset, {"a": "integer"}, {"primaryKey": "a"})
        first = plain.load(dataset, "a\n1\n", warn_percent=0)
        query = query or {"replaces": first["id"]}

    refusal = plain.post(dataset, "a\n2\n", **query)
    headers = {
        **TUS,
        "Upload-Length": "4",
        "Upload-Metadata": encoded(dataset=dataset, **{k: str(v) for k, v in query.items()}),
    }

    assert (refusal.status_code, f"`{power}`" in refusal.json()["detail"]) == (403, True)
    assert plain.http.post("/v1/uploads", headers=headers).status_code == 403
    assert (
        server.token_for(dataset, {dataset: f"upload {power}"})
        .post(dataset, "a\n2\n", **query)
        .is_success
    )


def test_a_datasets_default_mode_needs_its_grant_too(server, dataset):
    server.define(dataset, {"a": "integer"}, default_mode="overwrite")

    assert server.token_for(dataset, {dataset: U}).post(dataset, "a\n1\n").status_code == 403


def test_tokens_are_hashed_expire_and_stay_revoked(installation, dataset):
    server = installation.start()
    backup = installation.back_up()
    kept, revoked, brief = (
        server.token_for("partner", {"*": R}, expires_in=span) for span in ("1d", None, "1s")
    )
    assert server.http.delete(f"/v1/tokens/{revoked.token.split('_')[1]}").json()["revoked_at"]
    assert revoked.http.get("/v1/datasets").status_code == 401
    eventually(lambda: brief.http.get("/v1/datasets").status_code == 401)
    installation.kill()
    installation.restore(backup)

    installation.start()

    assert [each.http.get("/v1/datasets").status_code for each in (kept, revoked, brief)] == [
        200,
        401,
        401,
    ]
    stored = b"".join(record.value() for record in server.records("access")).decode()
    assert hashlib.sha256(kept.token.encode()).hexdigest() in stored
    assert (
        kept.token.rpartition("_")[2]
        not in stored + installation.log() + server.http.get("/v1/tokens").text
    )


def test_too_many_uploads_are_answered_429(installation, dataset):
    server = installation.start(max_uploads_per_sender=1, max_uploads=2)
    first, second, third = (server.token_for(name, {"*": "upload create"}) for name in "abc")
    with ExitStack() as stack:
        for number, sender in enumerate((first, second), 1):
            stack.enter_context(sender.open_upload(dataset)).send(b"a\n1\n")
            eventually(lambda number=number: len(server.executions(dataset)) == number)

        for sender, code in ((first, "too_many_open"), (third, "server_busy")):
            refusal = sender.post(dataset, "a\n1\n")
            assert (
                refusal.status_code,
                refusal.json()["code"],
                refusal.headers["retry-after"],
            ) == (429, code, "5")
    eventually(lambda: third.post(dataset, "a\n1\n").is_success)
    url = create(third, dataset, 4)
    with pytest.raises(httpx.HTTPStatusError, match="429"):
        create(third, dataset, 4)
    assert third.http.patch(
        url, content="a\n2\n", headers={**PART, "Upload-Offset": "0"}
    ).is_success


@pytest.mark.parametrize(
    "sent", [b"", b"GET /healthz HTTP/1.1\r\nHost:", b"GET /healthz HTTP/1.1\r\n\r\nG"]
)
def test_an_idle_connection_is_closed(installation, sent):
    installation.spawn("serve", connection_idle_seconds=0.5)
    installation.wait_for("/healthz")

    with socket.create_connection(
        ("127.0.0.1", installation.server.http.base_url.port), 30
    ) as idle:
        idle.sendall(sent)
        assert idle.makefile("rb").read().count(b"200 OK") == sent.count(b"\r\n\r\n")


def test_a_connection_past_the_limit_is_closed_and_the_others_go_on(installation):
    installation.spawn("serve", max_connections=1)
    installation.wait_for("/healthz")  # its connection stays open
    address = ("127.0.0.1", installation.server.http.base_url.port)

    with socket.create_connection(address, 10) as second:
        assert second.recv(1) == b""
    assert installation.server.http.get("/healthz").is_success


def test_a_senders_event_streams_are_limited(server, dataset):
    sender = server.token_for(dataset, {dataset: "read"})

    def listen(stack, caller):
        return stack.enter_context(caller.http.stream("GET", "/v1/events")).status_code

    with ExitStack() as stack:
        assert [listen(stack, sender) for _ in range(17)] == [200] * 16 + [429]
        assert listen(stack, server) == 200
    with ExitStack() as stack:
        eventually(lambda: listen(stack, sender) == 200)


def test_a_rerun_is_no_way_round_the_grants(server, dataset):
    overwrite = server.load(dataset, "a\n1\n", mode="overwrite")
    operator = server.token_for(dataset, {dataset: "upload execute"})
    own = operator.load(dataset, "a\n2\n")

    for query in ({"mode": "overwrite"}, {"force": "true"}, {"fail_percent": 100}):
        assert operator.act(own, "rerun", **query).status_code == 403
    assert operator.act(overwrite, "rerun").is_success
