"""When schedules tick: against Quartz itself, against cronsim, and when the clocks change."""

import os
import random
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError

from forebay.compose.local.folders import cache_folder
from forebay.compose.local.jars import Jar, fetch_jars
from forebay.compose.local.programs import find_java
from forebay.schemas import commands, events
from forebay.schemas.automation.schedules import Schedule, Scheduled, Timing
from forebay.schemas.dataset import Automation, Dataset
from forebay.schemas.decide import decide
from forebay.schemas.settings import Settings

# In 2.5.2, the next time on a day with `W` wrongly depends on the time of day that it starts from.
QUARTZ = Jar(
    "org.quartz-scheduler",
    "quartz",
    "2.4.0",
    "a19ca5ac2e0fdbe3d9463ead76735ad18123c2077814b9d1cd1a715ef779d37a",
)
DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
START = datetime(2027, 1, 1, tzinfo=UTC)


def next_times(cron, zone="UTC", start=START, count=5):
    timing = Timing(cron=cron, timezone=zone)
    return list(islice(timing.ticks(timing.after(start, start), start), count))


def field(rng, low, high, names=(), wrapping=True):
    def term():
        a, b = rng.randint(low, high), rng.randint(low, high)
        a, b = (a, b) if wrapping else sorted((a, b))
        step = rng.randint(1, min(max(high // 2, 2), 20))
        forms = [f"{a}", f"{a}", f"{a}-{b}", f"{a}/{step}", f"*/{step}", f"{a}-{b}/{step}"]
        if names and b - low < len(names):
            forms += [names[a - low], f"{names[a - low]}-{names[b - low]}".lower()]
        return rng.choice(forms)

    return rng.choice(["*", term(), term(), f"{term()},{term()}"])


def quartz_expression(rng):
    n, weekday = rng.randint(1, 28), rng.randint(1, 7)
    by_month = [
        field(rng, 1, 31),
        field(rng, 1, 31),
        "L",
        "LW",
        f"L-{n - 1}",
        f"{n}W",
        f"L-{n - 1}W",
    ]
    by_week = [
        field(rng, 1, 7, DAYS),
        f"{weekday}L",
        "L",
        f"{weekday}#{rng.randint(1, 5)}",
        f"{DAYS[weekday - 1]}#2",
    ]
    day, weekday = rng.choice([(rng.choice(by_month), "?"), ("?", rng.choice(by_week))])
    year = rng.choice(["", "", "*", "2028", "2027-2029", "2026/3", "2027,2031"])
    times = [rng.choice([str(rng.randint(0, high)), field(rng, 0, high)]) for high in (59, 59, 23)]
    return " ".join([*times, day, field(rng, 1, 12, MONTHS), weekday, year]).strip()


def is_near_a_change(seconds, zone):
    moments = (datetime.fromtimestamp(seconds + shift, ZoneInfo(zone)) for shift in (-86400, 86400))
    return len({moment.utcoffset() for moment in moments}) > 1


def test_quartz_gives_the_same_times():
    rng, zones = random.Random(7), ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"]
    cases = [
        (quartz_expression(rng), rng.choice(zones), int(START.timestamp()) + rng.randrange(10**8))
        for _ in range(int(os.environ.get("CRON_EXPRESSIONS", 800)))
    ]
    cache = cache_folder(Settings.from_environment(os.environ))
    call = [
        find_java(cache),
        "-cp",
        *fetch_jars([QUARTZ], cache),
        Path(__file__).with_name("NextTimes.java"),
    ]
    asked = "".join("\t".join(map(str, case)) + "\n" for case in cases)
    answers = subprocess.run(
        call, input=asked, text=True, stdout=subprocess.PIPE, check=True
    ).stdout

    compared, differing = 0, []
    for (cron, zone, start), answer in zip(cases, answers.splitlines(), strict=True):
        theirs = list(map(int, answer.split()))
        ours = [
            int(t.timestamp()) for t in next_times(cron, zone, datetime.fromtimestamp(start, UTC))
        ]
        # On such a day the rules differ on purpose.
        if not any(is_near_a_change(each, zone) for each in (*ours, *theirs)):
            compared += 1
            differing += [(cron, zone, start, ours, theirs)] * (ours != theirs)
    assert differing == []
    assert compared > 0.9 * len(cases)


def test_cronsim_gives_the_same_times_for_five_fields():
    rng, compared = random.Random(5), 0
    for _ in range(400):
        limits = ((0, 59), (0, 23), (1, 31), (1, 12, MONTHS), (0, 7, DAYS))
        cron = " ".join(field(rng, *limit, wrapping=False) for limit in limits)
        start = START + timedelta(seconds=rng.randrange(10**8))
        try:
            theirs = list(islice(CronSim(cron, start), 5))
        except CronSimError:  # such as 31 February
            continue
        compared += 1
        assert next_times(cron, start=start) == theirs, cron
    assert compared > 350


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00Z", ["28 03:30+0200", "29 02:30+0200"]),
        ("30 2 * * *", "2027-10-30T12:00Z", ["31 02:30+0200", "01 02:30+0100"]),
        ("30 * * * *", "2027-10-31T00:00Z", ["31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]),
        ("30 * * * *", "2027-03-28T00:00Z", ["28 01:30+0100", "28 03:30+0200", "28 04:30+0200"]),
        ("0 0 9 31W * ?", "2027-04-01T00:00Z", ["31 09:00+0200", "30 09:00+0200"]),
        ("0 0 0 30 2 ?", "2027-01-01T00:00Z", []),
    ],
)
def test_changing_clocks_and_short_months(cron, start, expected):
    times = next_times(cron, "Europe/Berlin", datetime.fromisoformat(start), len(expected) or 1)

    assert [f"{time:%d %H:%M%z}" for time in times] == expected


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 12 * * MON", r"`\?`"),
        ("0 0 12 ? * 0", "Sunday first"),
        ("60 * * * *", "a minute"),
        ("* * * *", "has 4"),
        ("*/0 * * * *", "step"),
        ("0 0 0 ? * 2#6", "2#6"),
    ],
)
def test_a_wrong_expression_is_explained(cron, words):
    with pytest.raises(ValueError, match=words):
        Timing(cron=cron)


@pytest.mark.parametrize(
    ("missed", "running", "late_by", "skipped"),
    [
        ("run_once", None, 5.5, None),
        ("skip", None, 5.5, "missed"),
        ("skip", None, 5.01, None),
        ("run_once", "earlier", 0, "overlap"),
    ],
)
def test_missed_and_overlapping_ticks(missed, running, late_by, skipped):
    hour = timedelta(hours=1)
    scheduled = Scheduled(
        schedule=Schedule(every="1h", missed=missed),
        author="a",
        since=START,
        next_at=START + hour,
        running=running,
    )
    dataset = Dataset(name="d", table="", automation=Automation(schedules={"s": scheduled}))
    now = START + hour + late_by * hour

    ticked, *started = decide(
        dataset, None, commands.Tick(dataset="d", execution="j", name="s", now=now)
    )

    assert (ticked.skipped, ticked.next_at) == (skipped, START + (2 + int(late_by)) * hour)
    assert [type(each) for each in started] == [events.JobStarted] * (skipped is None)
