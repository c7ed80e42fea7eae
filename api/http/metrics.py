"""The metrics. All come from the database, so every API process reports the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from forebay.projections.monitoring import Freshness
from forebay.projections.totals import DURATION_BUCKETS, JOB_STATUSES, OUTCOMES, ROW_CLASSES, STEPS
from forebay.schemas.status import Health

Totals = Mapping[tuple[str, str], float]


@dataclass
class Metrics:
    datasets: Sequence[Freshness]
    # Of the whole installation, for those who may see it.
    whole: tuple[Totals, Health] | None = None

    def collect(self) -> Iterator[Metric]:
        if self.whole:
            yield from _of_loads(self.whole[0])
            yield from _of_machinery(*self.whole)
        yield _gauges(
            "dataset_last_load_timestamp_seconds",
            "When its newest file loaded.",
            "dataset",
            ((d.name, d.last_loaded_at.timestamp()) for d in self.datasets if d.last_loaded_at),
        )
        expected = ((d.name, d.late) for d in self.datasets if d.due_at)
        yield _gauges("dataset_late", "1 while an expected file is late.", "dataset", expected)
        waiting = ((d.name, d.waiting) for d in self.datasets)
        yield _gauges(
            "dataset_executions_waiting", "Its files that need approval.", "dataset", waiting
        )


def _of_loads(totals: Totals) -> Iterator[Metric]:
    for metric, help_text, label, values in (
        ("executions", "Files' executions that have ended.", "outcome", OUTCOMES),
        ("rows", "Rows of loaded files.", "class", ROW_CLASSES),
        ("jobs", "Runs of stages and scenarios that have ended.", "status", JOB_STATUSES),
    ):
        counter = CounterMetricFamily(f"forebay_{metric}", help_text, labels=[label])
        for value in values:
            counter.add_metric([value], totals.get((metric, value), 0))
        yield counter
    uploaded = totals.get(("uploaded_bytes", ""), 0)
    yield CounterMetricFamily("forebay_uploaded_bytes", "Bytes of complete uploads.", uploaded)

    steps = HistogramMetricFamily(
        "forebay_step_duration_seconds", "Of loaded files. The steps overlap.", labels=["step"]
    )
    for step in STEPS:
        steps.add_metric([step], *_histogram(totals, step))
    yield steps
    yield HistogramMetricFamily(
        "forebay_last_byte_to_commit_seconds",
        "Of files that needed no approval.",
        *_histogram(totals, "last_byte"),
    )


def _of_machinery(totals: Totals, health: Health) -> Iterator[Metric]:
    def total(metric: str) -> float:
        return totals.get((metric, ""), 0)

    for name, help_text, value in (
        ("executions_running", "Open executions.", total("running")),
        ("executions_waiting", "Executions that need approval.", total("waiting")),
        ("last_load_timestamp_seconds", "When the newest file loaded.", total("last_load")),
        ("datasets_late", "Datasets whose expected file is late.", total("late")),
        ("datasets_behind_log", "Tables that a replay has yet to make.", total("behind_log")),
        (
            "log_size_bytes",
            "Uploads that Kafka keeps.",
            total("uploaded_bytes") - total("erased_bytes"),
        ),
        ("erasures_pending", "Executions that Kafka has yet to erase.", health.erasures_pending),
        ("outbox_events", "Events that are decided and not yet in Kafka.", health.outbox_events),
        ("outbox_age_seconds", "Of the oldest of those.", health.outbox_age_seconds),
        ("partitions_unowned", "Partitions with no worker.", health.unowned_partitions),
        ("kafka_up", "1 if Kafka answered this scrape.", health.lag is not None),
    ):
        yield GaugeMetricFamily(f"forebay_{name}", help_text, value)
    lag = (health.lag or {}).items()
    yield _gauges(
        "consumer_lag_records", "Records that the agents have yet to handle.", "topic", lag
    )


def _gauges(name: str, help_text: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"forebay_{name}", help_text, labels=[label])
    for labelled, value in values:
        family.add_metric([labelled], value)
    return family


def _histogram(totals: Totals, name: str) -> tuple[list[tuple[str, float]], float]:
    counts = accumulate(totals.get((name, str(bound)), 0) for bound in DURATION_BUCKETS)
    bounds = map(floatToGoString, DURATION_BUCKETS)
    return list(zip(bounds, counts, strict=True)), totals.get((name, "sum"), 0)
