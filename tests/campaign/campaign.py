"""Deals faults to a stack of its own while producers work, then checks what they were promised."""

import os
import random
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from forebay.compose.local.stack import LocalStack
from forebay.schemas.settings import Settings
from tests.campaign.checks import broken_promises
from tests.campaign.faults import FAULTS, Site
from tests.campaign.workload import Workload
from tests.support.installation import Installation

_DISK = "2g"


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    files: int = 0
    rollbacks: int = 0
    snapshots: int = 0
    recoveries: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    broken: list = field(default_factory=list)

    def __str__(self):
        dealt = ", ".join(f"{count} {name}" for name, count in sorted(self.faults.items()))
        recoveries = sorted(self.recoveries) or [0]
        return "\n".join(
            [
                f"{self.faults.total()} faults: {dealt}",
                f"{self.files:,} files and {self.rollbacks:,} rollbacks acknowledged; "
                f"{self.snapshots:,} snapshots read",
                f"Loading again after {recoveries[len(recoveries) // 2]:.1f} s (median), "
                f"{recoveries[-1]:.1f} s at most",
                f"{len(self.refusals)} answers of 503, "
                f"in {max(self.refusals, default=0):.2f} s at most",
                *(f"BROKEN: {each}" for each in self.broken[:20]),
                f"{len(self.broken)} promises broken",
            ]
        )


def run_campaign(folder, count, seed, kinds, planted=None, say=lambda line: None):
    chance, report = random.Random(seed), Report()
    with _small_disk(folder / "disk") as is_small:
        if not is_small and "full_disk" in kinds:
            say("No full disk: making a small file system takes the right to mount.")
            kinds = [kind for kind in kinds if kind != "full_disk"]
        stack = LocalStack(Settings(data_dir=str(folder / "disk" / "stack"), cache_dir=_cache()))
        try:
            stack.start(service=False)
            with Installation(stack, folder, show_log=False) as installation:
                site = Site(stack, installation, folder / "disk", chance, planted, report)
                with Workload(installation.server, seed, report) as workload:
                    for kind in _deal(chance, kinds, count):
                        time.sleep(chance.uniform(0.1, 0.8))
                        FAULTS[kind](site)
                        report.faults[kind] += 1
                        site.recover()
                        say(f"{report.faults.total():4} {kind:18}{report.recoveries[-1]:5.1f} s")
                        if report.broken:
                            break
                report.broken += broken_promises(installation.server, workload)
                if report.broken:
                    say(installation.log()[-20_000:])
        finally:
            stack.stop()
    return report


def _deal(chance, kinds, count):
    """Every kind once in each round."""
    rounds = (chance.sample(kinds, len(kinds)) for _ in range(count))
    return [kind for each in rounds for kind in each][:count]


def _cache():
    return os.environ.get("FOREBAY_CACHE_DIR")


@contextmanager
def _small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK}", "campaign", folder]
    is_mounted = not subprocess.run(mount, capture_output=True, check=False).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
