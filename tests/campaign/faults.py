"""The faults. Each touches only the campaign's own processes, connections and files."""

import os
import signal
import time
from contextlib import suppress
from itertools import count

import httpx
import psutil

from tests.support.server import numbered
from tests.support.waiting import eventually

_PROMPT_SECONDS = 5
_RECOVERY_SECONDS = 180
# The two partitions each have one of these.
_PROBES = ("probe_a", "probe_d")


class Site:
    """An API and two workers, restarted as a supervisor would."""

    def __init__(self, stack, installation, disk, chance, planted, report):
        self.stack, self.installation, self.server = stack, installation, installation.server
        self.disk, self.chance, self.report = disk, chance, report
        self._planted = planted
        self.numbers = count()
        self.processes = {}
        self.server.sql("ALTER SYSTEM SET max_wal_size = '128MB'")
        self.server.sql("SELECT pg_reload_conf()")
        self.recover()
        self.report.recoveries.clear()
        self.backup = None

    def kill(self, name):
        self.installation.kill(self.processes.pop(name))

    def recover(self):
        """Start what was killed, and wait until a file loads into each partition."""
        started = time.monotonic()
        self.stack.start(service=False)
        for name in {"api", "one", "two"} - set(self.processes):
            command, planted = ("serve", None) if name == "api" else ("worker", self._planted)
            self.processes[name] = self.installation.spawn(command, planted, worker_name=name)
        for dataset in _PROBES:
            eventually(lambda dataset=dataset: self._loads(dataset), _RECOVERY_SECONDS)
        self.report.recoveries.append(time.monotonic() - started)

    def _loads(self, dataset):
        for name, process in self.processes.items():
            assert process.poll() is None, f"{name} ended: {self.installation.log()[-5000:]}"
        if not ((pids := self.stack.info().pids).kafka and pids.postgres):
            self.stack.start(service=False)  # a full disk can end them a moment later
        with suppress(httpx.TransportError):
            file = f"n\n{next(self.numbers)}\n"
            return self.server.post(dataset, file, mode="overwrite", wait=5).status_code == 200
        return False

    def expect_refusal(self):
        started = time.monotonic()
        answer = self.server.post(_PROBES[0], "n\n0\n", mode="overwrite")
        self.report.refusals.append(seconds := time.monotonic() - started)
        if (
            answer.status_code != 503
            or "retry-after" not in answer.headers
            or seconds > _PROMPT_SECONDS
        ):
            self.report.broken.append(
                f"{answer.status_code} after {seconds:.1f} s with a store away"
            )


def kill_api(site):
    site.kill("api")


def kill_worker(site):
    for name in site.chance.choice([["one"], ["two"], ["one", "two"]]):
        site.kill(name)


def _kill_store(site, pid):
    leader = psutil.Process(pid)
    family = [leader, *leader.children()]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(map(_is_running, family)))
    site.expect_refusal()


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_kafka(site):
    _kill_store(site, site.stack.info().pids.kafka[0])


def kill_postgres(site):
    _kill_store(site, site.stack.info().pids.postgres[0])


def freeze_in_copy(site):
    """It wakes only once the other worker has loaded the file that it was copying."""
    copying = (
        "SELECT client_port, inet_server_port() FROM pg_stat_activity "
        "WHERE state = 'active' AND query LIKE 'COPY %%frozen%%'"
    )
    with site.server.open_upload("frozen", mode="overwrite", force="true") as upload:
        upload.send(numbered(0, 30_000))

        def ports():
            upload.send(numbered(0, 1, header=False))
            return site.server.sql(copying)

        [ends] = eventually(ports)
        [worker] = [
            process
            for process in site.processes.values()
            if any(
                # Connections to different servers can have the same port at this end.
                each.raddr and (each.laddr.port, each.raddr.port) == ends
                for each in psutil.Process(process.pid).net_connections()
            )
        ]
        worker.send_signal(signal.SIGSTOP)
        try:
            upload.send(numbered(0, 30_000, header=False))
            status, answer = upload.finish()
        finally:
            worker.send_signal(signal.SIGCONT)
    if status != 200:
        site.report.broken.append(f"A frozen worker's file was answered {status}: {answer}")


def cut_database(site):
    site.server.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'forebay'"
    )


def cut_upload(site):
    """Its rows have a size that no whole file has, so the reader would see any that loaded."""
    with site.server.open_upload("append_0") as upload:
        upload.send(b"file,size,n\n" + b"-1,0,0\n" * site.chance.choice([1, 400_000]))
        time.sleep(site.chance.random())


def full_disk(site):
    ballast = site.disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:  # what is freed meanwhile is taken too
            free = os.statvfs(site.disk)
            with suppress(OSError):
                os.posix_fallocate(
                    file.fileno(), ballast.stat().st_size, free.f_bavail * free.f_frsize
                )
            time.sleep(0.05)
    ballast.unlink()


def restore_backup(site):
    """The backup is from the last time that this fault was dealt, or a moment ago."""
    old, site.backup = site.backup, site.installation.back_up()
    time.sleep(1)
    site.installation.restore(old or site.backup)


FAULTS = {
    fault.__name__: fault
    for fault in (
        *(kill_api, kill_worker, kill_kafka, kill_postgres, freeze_in_copy),
        *(cut_database, cut_upload, full_disk, restore_backup),
    )
}
