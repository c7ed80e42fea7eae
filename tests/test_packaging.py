"""Installed from a wheel and run outside the checkout, Forebay does its main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCE_FOLDERS = ("api", "compose", "projections", "schemas", "streams")
NOT_SOURCE = {
    "__pycache__",
    "Dockerfile",
    "Dockerfile.dockerignore",
    "compose.yaml",
    ".env",
    "grafana",
    "prometheus",
}


def files_in(root):
    found = (path for folder in SOURCE_FOLDERS for path in (root / folder).rglob("*"))
    paths = (path.relative_to(root) for path in found if path.is_file())
    return {path for path in paths if NOT_SOURCE.isdisjoint(path.parts)}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which a wheel, built from an sdist of a copy of the project, is installed."""
    folder = tmp_path_factory.mktemp("packaging")
    clutter = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "project", symlinks=True, ignore=clutter)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, folder / "project"], check=True
    )
    [wheel] = folder.glob("*.whl")
    shutil.unpack_archive(wheel, folder / "site", "zip")
    return folder / "site"


def test_the_wheel_has_every_source_file_and_one_name(installed):
    assert files_in(installed / "forebay") == files_in(ROOT)
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"forebay"}


def test_the_wheel_loads_a_file(installed, installation, tmp_path):
    installation.environment["PYTHONPATH"] = str(installed)
    server = installation.start()

    def python(*arguments):
        environment = installation.environment | {"FOREBAY_URL": server.url}
        call = [sys.executable, *arguments]
        return subprocess.check_output(call, cwd=tmp_path, env=environment, text=True)

    assert str(installed) in python("-c", "import forebay.streams.worker as w; print(w.__file__)")
    assert "8 read   8 loaded" in python("-m", "forebay", "load", ROOT / "examples/orders.csv")
    assert server.rows("orders")[0][:3] == (1001, "Harbour Books", "01067")


def test_ci_runs_the_test_command_of_the_readme():
    [command] = [line for line in (ROOT / ".ci/run").read_text().splitlines() if "pytest" in line]

    assert command in (ROOT / "README.md").read_text().splitlines()
