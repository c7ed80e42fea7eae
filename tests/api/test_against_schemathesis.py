"""Generated requests find no server error, and no answer that the OpenAPI document lacks."""

import os
import subprocess
import sys

from forebay.api.http.openapi import FILE_TYPE, PART_TYPE
from tests.api.test_tus import create

# More, for a longer search than the usual run has time for.
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")
PHASES = "coverage,fuzzing" if "SCHEMATHESIS_EXAMPLES" in os.environ else "fuzzing"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,ignored_auth"
)


def test_schemathesis(installation, tmp_path):
    server = installation.start()
    load = server.load("known", "a,b\n" + "1,x\n" * 200 + "2\n")
    upload = create(server, "known").rpartition("/")[2]
    # Without known names, nearly every request would end in 404. An endless stream would never end.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        hooks = "hooks.py"
        [parameters]
        "path.event" = "forebay.load.completed"
        "query.wait" = 1
        "query.follow" = false
        "header.Tus-Resumable" = "1.0.0"
        [[operations]]
        include-path-regex = "^/v1/uploads/"
        parameters = {{ "path.id" = "{upload}" }}
        [[operations]]
        include-path-regex = "^/v1/executions/"
        parameters = {{ "path.id" = "{load["id"]}" }}
        [[operations]]
        include-path-regex = "^/v1/datasets/.+/(rows|export|analysis|executions|verify|rebuild)"
        parameters = {{ "path.name" = "known" }}
        """
    )
    (tmp_path / "hooks.py").write_text(
        f"import schemathesis\nschemathesis.serializer.alias({PART_TYPE!r}, {FILE_TYPE!r})"
    )
    call = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {server.token}", "--checks", CHECKS),
        *(
            "--phases",
            PHASES,
            "--max-examples",
            EXAMPLES,
            "--seed",
            "1",
            "--request-timeout",
            "60",
        ),
        *("--generation-database", "none", "--suppress-health-check", "all", "--no-color"),
    ]

    done = subprocess.run(
        call, cwd=tmp_path, capture_output=True, text=True, env={**os.environ, "NO_PROXY": "*"}
    )

    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "_crashed" not in installation.log()
