"""Starting, stopping and describing the stack of one data folder."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from forebay.compose.local import ports, processes
from forebay.compose.local.folders import cache_folder, data_folder, never_started
from forebay.compose.local.kafka import Kafka
from forebay.compose.local.locks import exclusive
from forebay.compose.local.part import Part, PartDiedError, wait_until_ready
from forebay.compose.local.postgres import Postgres
from forebay.compose.local.progress import say
from forebay.compose.local.service import Api, Worker, service_environment
from forebay.compose.local.state import State, StateFile
from forebay.compose.local.waiting import interruptible, uninterrupted
from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import Settings

_ATTEMPTS = 3


class Pids(Struct, frozen=True):
    service: list[int]
    kafka: list[int]
    postgres: list[int]


class StackInfo(Struct, frozen=True):
    url: str
    token: str
    postgres_dsn: str
    kafka: dict[str, str]
    pids: Pids


class LocalStack:
    def __init__(self, settings: Settings) -> None:
        self.folder = data_folder(settings)
        self._asked_port = settings.port
        self._state_file = StateFile(self.folder)
        folders = (self.folder, cache_folder(settings))
        self._kafka, self._postgres = Kafka(*folders), Postgres(*folders)
        self._api, self._worker = Api(*folders), Worker(*folders)
        self._stores = (self._kafka, self._postgres)
        self._service = (self._api, self._worker)
        self._parts = (*self._stores, *self._service)

    def start(self, *, service: bool = True) -> None:
        """Start whatever is missing and wait until it is ready. On failure, stop it again."""
        with interruptible(), self._lock():
            state = self._state_file.read()
            if state is None:
                self._stop(self._parts)  # left by a folder that was deleted while it ran
                state = State()
            state.stopped_on_purpose = False
            missing = self._missing(self._parts)
            try:
                if service:
                    self._choose_api_port(state)
                elif "api" not in state.ports:  # only to report: nothing will listen on it yet
                    state.ports["api"] = self._asked_port or ports.for_api(None, None, set())
                self._start_tier(self._stores, state)
                if service:
                    self._start_tier(self._service, state)
            except BaseException:
                self._clean_up(missing)
                raise

    def stop(self) -> bool:
        """Stop every part. Return whether any was running."""
        was_running = len(self._missing(self._parts)) < len(self._parts)
        if not self.folder.exists():
            self._clean_up(self._parts)
            return was_running
        with self._lock():
            self._clean_up(self._parts)
            if state := self._state_file.read():
                state.stopped_on_purpose = True
                self._state_file.write(state)
        return was_running

    def watch(self) -> None:
        """Return once another command has stopped the stack. If a part dies, stop all and raise."""
        while True:
            found = [part.find() for part in self._parts]
            while all(process and not processes.has_ended(process) for process in found):
                time.sleep(0.2)
            with self._lock():  # another command may be stopping or mending the stack
                if (state := self._state_file.read()) and state.stopped_on_purpose:
                    return
                if dead := self._missing(self._parts):
                    error = PartDiedError(dead[0], "died. Run `forebay up` to start again.")
                    self._clean_up(self._parts)
                    raise error

    def running(self) -> bool:
        return not self._missing(self._parts)

    def info(self) -> StackInfo | None:
        state = self._state_file.read()
        if state is None:
            return None
        lines = processes.command_lines()

        def pids(*parts: Part) -> list[int]:
            return [process.pid for part in parts if (process := part.find(lines))]

        live = Pids(pids(*self._service), pids(self._kafka), pids(self._postgres))
        return StackInfo(state.url, state.token, state.postgres_dsn, state.kafka_client, live)

    def service_environment(self) -> dict[str, str]:
        """The variables that point `forebay serve` and `forebay worker` at this stack."""
        if state := self._state_file.read():
            return service_environment(state)
        raise never_started(self.folder)

    def postgres_program(self, name: str) -> Path:
        """The `psql`, `pg_dump` and so on that match this stack's server."""
        return self._postgres.program(name)

    def _start_tier(self, parts: Sequence[Part], state: State) -> None:
        """Start parts that do not need each other. Try again if one lost a race."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            missing = self._missing(parts)
            self._choose_store_ports(missing, state)
            self._state_file.write(state)
            for part in missing:
                say(f"Starting {part.title}")
                part.launch(state)
            try:
                wait_until_ready(parts, state)
                return
            except PartDiedError as error:
                was_dying = error.part not in missing
                lost_port = not all(ports.is_free(state.ports[n]) for n in error.part.port_names)
                if not (attempts_left and (was_dying or lost_port)):
                    raise
                if error.part is self._api:
                    self._choose_api_port(state)

    def _choose_api_port(self, state: State) -> None:
        asked, kept = self._asked_port, state.ports.get("api")
        if not self._api.find():
            state.ports["api"] = ports.for_api(asked, kept, set(state.ports.values()))
        elif asked not in (None, kept):
            raise ForebayError(
                "port_differs",
                f"The API already runs on port {kept}, not {asked}. "
                "Unset FOREBAY_PORT, or run `forebay down` first.",
            )

    def _choose_store_ports(self, parts: Sequence[Part], state: State) -> None:
        for name in (name for part in parts if part in self._stores for name in part.port_names):
            if kept := state.ports.get(name):
                if ports.becomes_free(kept):
                    continue
                self._stop(self._service)  # it knows only the old address
            state.ports[name] = ports.any_free(set(state.ports.values()))

    def _missing(self, parts: Sequence[Part]) -> list[Part]:
        lines = processes.command_lines()
        return [part for part in parts if not part.find(lines)]

    def _clean_up(self, parts: Sequence[Part]) -> None:
        with uninterrupted():
            self._stop(parts)

    def _stop(self, parts: Sequence[Part]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            for tier in (self._service, self._stores):
                list(pool.map(lambda part: part.stop(), set(tier) & set(parts)))

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            self._state_file.require_ownership()
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with exclusive(self.folder / "stack.lock", holder_is="starting or stopping the stack"):
                yield
        except OSError as error:
            raise ForebayError(
                "stack_folder_unusable",
                f"{error}. FOREBAY_DATA_DIR and FOREBAY_CACHE_DIR must be folders "
                "that you can write to, with free space.",
            ) from error
