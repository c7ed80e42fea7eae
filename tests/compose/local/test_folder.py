"""What a stack does before it runs any program."""

import os
import subprocess
import sys

import pytest

from forebay.schemas.errors import ForebayError
from tests.compose.local.clients import stack_in


def test_asking_about_a_stack_imports_nothing_heavy(tmp_path):
    script = """
import sys
import forebay.compose.local.commands
from forebay.compose.local.stack import LocalStack
from forebay.schemas.settings import Settings
stack = LocalStack(Settings(data_dir=sys.argv[1]))
assert stack.info() is None and not stack.running()
print(*sys.modules)
"""
    imported = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    heavy = {"aiokafka", "asyncpg", "faust", "filelock", "jgo", "pyarrow", "rattler", "rich"}
    assert heavy.isdisjoint(imported)


def test_a_damaged_state_file_is_reported_and_kept(tmp_path):
    (tmp_path / "stack.json").write_text("{")
    with pytest.raises(ForebayError, match=r"Cannot read .*stack\.json"):
        stack_in(tmp_path).start()
    assert (tmp_path / "stack.json").read_text() == "{"


def test_a_file_in_place_of_the_folder_is_reported(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(ForebayError, match="FOREBAY_DATA_DIR"):
        stack_in(tmp_path / "data").start()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can enter another user's folder")
def test_root_leaves_another_users_stack_alone(tmp_path):
    (tmp_path / "stack.json").write_text("{}")
    os.chown(tmp_path / "stack.json", 4321, 4321)
    with pytest.raises(ForebayError, match="belongs to user 4321"):
        stack_in(tmp_path).start()
    assert [path.name for path in tmp_path.iterdir()] == ["stack.json"]
