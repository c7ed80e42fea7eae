"""The lines of the benchmark's report."""

from statistics import median
from typing import NamedTuple


class Line(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f}–{max(seconds):.2f})"


def memory_line(measure: str, samples: list[float], seconds: float) -> Line:
    result = f"{max(samples):.0f} MB resident at most; {seconds:.1f} s"
    return Line(measure, result, "600 MB", max(samples) < 600)
