import os
import pty
import subprocess
import sys

import pytest


@pytest.fixture
def forebay(server, shared_stack, tmp_path):
    """Runs the command as a user of the local stack does: with no URL and no token."""

    def run(*arguments, stderr=subprocess.PIPE, typed=None, piped="", **environment):
        """With something `typed`, standard input is a terminal."""
        keyboard, terminal = pty.openpty()
        opened.extend((keyboard, terminal))
        os.write(keyboard, f"{typed}\n".encode())
        return subprocess.run(
            [sys.executable, "-m", "forebay", *map(str, arguments)],
            env={**os.environ, "FOREBAY_DATA_DIR": str(shared_stack.folder), **environment},
            cwd=tmp_path,
            **({"stdin": terminal} if typed else {"input": piped}),
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    opened = []
    yield run
    for descriptor in opened:
        os.close(descriptor)
