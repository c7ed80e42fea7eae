"""Health checks and metrics. They need no token, and name no dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from litestar import get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.totals import DURATION_BUCKETS, OUTCOMES, ROW_CLASSES
from forebay.schemas.errors import NotReadyError


@get("/healthz", **described(public=True))
async def health() -> dict[str, str]:
    """Whether this process answers."""
    return {"status": "ok"}


@get("/readyz", **described(public=True))
async def readiness(request: HttpRequest) -> dict[str, str]:
    """Whether a file posted now would load: Kafka, PostgreSQL and the workers are all there."""
    services = services_of(request)
    if unowned := await services.history.unowned_partitions():
        raise NotReadyError(
            "no_worker", f"{unowned} partitions have no worker. Run `forebay worker`."
        )
    await services.log.check()
    return {"status": "ready"}


@get(
    "/metrics",
    media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0],
    **described(public=True),
)
async def metrics(request: HttpRequest) -> str:
    """Prometheus metrics for the whole installation. Every API process reports the same."""
    return generate_latest(_Totals(await services_of(request).history.totals())).decode()


@dataclass
class _Totals:
    totals: dict[tuple[str, str], float]

    def collect(self) -> Iterator[Metric]:
        def total(metric: str, label: str = "") -> float:
            return self.totals.get((metric, label), 0)

        for metric, help_text, label, values in (
            ("executions", "Executions that have ended.", "outcome", OUTCOMES),
            ("rows", "Rows of loaded files.", "class", ROW_CLASSES),
        ):
            counter = CounterMetricFamily(f"forebay_{metric}", help_text, labels=[label])
            for value in values:
                counter.add_metric([value], total(metric, value))
            yield counter
        yield CounterMetricFamily(
            "forebay_uploaded_bytes", "Bytes of complete uploads.", total("uploaded_bytes")
        )
        yield GaugeMetricFamily("forebay_executions_running", "Open executions.", total("running"))
        yield GaugeMetricFamily(
            "forebay_executions_waiting", "Those that need approval.", total("waiting")
        )
        yield GaugeMetricFamily(
            "forebay_outbox_events", "Events not yet in Kafka.", total("outbox")
        )
        counts = accumulate(total("load_seconds", str(bound)) for bound in DURATION_BUCKETS)
        yield HistogramMetricFamily(
            "forebay_load_duration_seconds",
            "From an upload's first chunk to its commit.",
            list(zip(map(floatToGoString, DURATION_BUCKETS), counts, strict=True)),
            total("load_seconds", "sum"),
        )
