"""PostgreSQL: one cluster, with one user and one database."""

import os
import pwd
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from forebay.compose.local import processes
from forebay.compose.local.folders import staged, write_private
from forebay.compose.local.part import Part
from forebay.compose.local.ports import HOST
from forebay.compose.local.programs import find_postgres
from forebay.compose.local.state import DATABASE, USER, State
from forebay.schemas.errors import ForebayError

_SETTINGS = Path(__file__).with_name("postgresql.conf")

_INITDB_OPTIONS = (
    f"--username={USER}",
    "--auth=scram-sha-256",
    "--pwfile=/dev/stdin",
    "--encoding=UTF8",
    # Byte order is the fastest, and no upgrade of the C library changes it under an index.
    "--locale=C",
    f"--lc-ctype={'C.UTF-8' if sys.platform == 'linux' else 'en_US.UTF-8'}",
)

_CREATE_DATABASE = (
    f"SELECT 'CREATE DATABASE {DATABASE}' "
    f"WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{DATABASE}') \\gexec"
)


class Postgres(Part):
    name = "postgres"
    title = "PostgreSQL"
    port_names = ("postgres",)
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    stop_seconds = 120
    _programs: Path | None = None

    @property
    def mark(self) -> str:
        return f"--cluster_name={self.tag}"

    def program(self, name: str) -> Path:
        """One of PostgreSQL's programs, of the data folder's major version."""
        if self._programs is None:
            major = int(self._version_file.read_text()) if self._version_file.exists() else None
            self._programs = find_postgres(self.cache_folder, major, self._run_as)
        return self._programs / name

    def launch(self, state: State) -> None:
        self._end_stray_backends()
        self._programs = None  # the cluster may have been replaced
        if not self._version_file.exists():
            self._create_cluster(state.postgres_password)
        # Its pid may be a zombie's or a stranger's by now, and either would block the start.
        (self._cluster / "postmaster.pid").unlink(missing_ok=True)
        write_private(self._cluster / _SETTINGS.name, _SETTINGS.read_text())
        self._hand_over(self._cluster)
        with self._access_to(self._cluster) as (path, options):
            port = f"--port={state.ports['postgres']}"
            self._spawn([self.program("postgres"), "-D", path, port, self.mark], **options)

    def is_ready(self, state: State) -> bool:
        """Whether it takes connections. Creates the database if that is absent."""
        port = state.ports["postgres"]
        server = f"host={HOST} port={port} user={USER} dbname=postgres connect_timeout=5"
        answer = subprocess.run(
            [self.program("psql"), "--no-psqlrc", "--no-password", "-vON_ERROR_STOP=1", server],
            input=_CREATE_DATABASE.encode(),
            capture_output=True,
            env={**_environment(), "PGPASSWORD": state.postgres_password},
        )
        if b"password authentication failed" in answer.stderr and self.is_alive():
            raise ForebayError(
                "stack_password_refused",
                f"PostgreSQL refuses the password in {self.data_folder / 'stack.json'}. Restore "
                "that file from a backup of the folder.",
            )
        return answer.returncode == 0

    def stop(self) -> None:
        super().stop()
        self._end_stray_backends()

    @property
    def _cluster(self) -> Path:
        return self.data_folder / "postgres"

    @property
    def _version_file(self) -> Path:
        return self._cluster / "PG_VERSION"

    @cached_property
    def _run_as(self) -> dict[str, Any]:
        """Popen's options for an unprivileged user, as PostgreSQL refuses to run as root."""
        if os.geteuid() != 0:
            return {}
        try:
            user = pwd.getpwnam("nobody")
        except KeyError:
            raise ForebayError(
                "no_unprivileged_user",
                "PostgreSQL refuses to run as root, and there is no user `nobody` to run it. "
                "Add that user, or run Forebay as an ordinary one.",
            ) from None
        return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def _hand_over(self, folder: Path) -> None:
        """Give PostgreSQL's user what root wrote, which is everything in a restored copy."""
        if not self._run_as:
            return
        user, group = self._run_as["user"], self._run_as["group"]
        os.chown(folder, user, group)
        for _, folders, files, parent in os.fwalk(folder):
            for name in folders + files:
                os.chown(name, user, group, dir_fd=parent, follow_symlinks=False)

    @contextmanager
    def _access_to(self, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        """The path by which PostgreSQL reaches a folder, and the Popen options that go with it."""
        options = {"cwd": "/", "env": _environment(), **self._run_as}
        if not self._run_as or sys.platform != "linux":
            yield str(folder), options
            return
        # An inherited descriptor leads past parents that only root may enter. The working
        # directory would not do: PostgreSQL 15 leaves it at start and cannot get back.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}", {**options, "pass_fds": [descriptor]}
        finally:
            os.close(descriptor)

    def _create_cluster(self, password: str) -> None:
        initdb = self.program("initdb")
        with (
            staged(self._cluster) as draft,
            self._access_to(draft) as (path, options),
            tempfile.TemporaryFile("w+", dir=self.data_folder) as password_file,
        ):
            password_file.write(password)
            password_file.seek(0)
            if self._run_as:
                os.fchown(password_file.fileno(), self._run_as["user"], -1)
            self._hand_over(draft)
            command = [str(initdb), "-D", path, *_INITDB_OPTIONS]
            processes.run_setup("initdb", command, stdin=password_file, **options)

    def _end_stray_backends(self) -> None:
        """A busy backend outlives a killed postmaster, and blocks the next one."""
        title = f"postgres: {self.tag}:"
        lines = processes.command_lines()
        strays = [process for process, words in lines.items() if " ".join(words).startswith(title)]
        processes.end(strays, signal.SIGQUIT, patience=2)


def _environment() -> dict[str, str]:
    """Only what the programs need: PG* variables would redirect them, and others hold secrets."""
    return {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
