"""Saving recipes and running them, over HTTP."""

from tests.support.waiting import eventually

_FAMILIES = dict.fromkeys(("store", "analysis", "view"), "stage")


def put(server, kind, name, **recipe):
    return server.http.put(
        f"/v1/{_FAMILIES.get(kind, kind)}s/{name}", json={"kind": kind, **recipe}
    )


def save(server, kind, name, **recipe):
    response = put(server, kind, name, **recipe)
    assert response.status_code == 200, response.text
    return response.json()


def job_in(response, status=None):
    job = response.json().get("job", response.json())
    assert "operations" in job, response.text
    assert status in (None, job["status"]), job
    return job


def run(server, stage, action="run", status="completed", **query):
    return job_in(server.http.post(f"/v1/stages/{stage}/{action}", params=query), status)


def start(server, scenario, parameters=None, data=None, wait=0):
    passed = [{"name": name, "data": rows} for name, rows in (data or {}).items()]
    body = {"parameters": parameters or {}, "data": passed}
    return server.http.post(f"/v1/scenarios/{scenario}/run", json=body, params={"wait": wait})


def play(server, scenario, *operations, status="completed", parameters=None, data=None, **rest):
    """Save a scenario of these operations, if there are any, and run it."""
    if operations:
        save(server, "scenario", scenario, operations=operations, **rest)
    return job_in(start(server, scenario, parameters, data, wait=60), status)


def failure(server, scenario, *operations, **options):
    return play(server, scenario, *operations, status="completedWithError", **options)["error"]


def ended(server, job):
    server.ended(job)
    return server.get(f"jobs/{job['id']}")


def once_running(server, job, step):
    def is_running():
        found = server.http.get(f"/v1/jobs/{job['id']}").json().get("operations", [])
        return found[step:] and found[step]["status"] == "running"

    eventually(is_running)


def sql(text, **more):
    return {"type": "sql", "sql": text, **more}


def statuses(job):
    return [each["status"] for each in job["operations"]]


def note(job):
    return job["operations"][0]["note"]


def tables_like(server, pattern):
    return [
        name
        for (name,) in server.sql(
            "SELECT tablename FROM pg_tables WHERE tablename LIKE %s", pattern
        )
    ]
