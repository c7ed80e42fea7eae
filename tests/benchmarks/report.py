"""The lines of the benchmark's report."""

from html import escape
from itertools import groupby
from statistics import median
from typing import NamedTuple


class Line(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None
    # For the chart: a file, a loader and its seconds.
    bar: tuple[str, str, float] | None = None


def spread(seconds: list[float]) -> str:
    if len(seconds) == 1:
        return f"{seconds[0]:.2f} s, once"
    return f"{median(seconds):.2f} s ({min(seconds):.2f}–{max(seconds):.2f})"


def memory_line(measure: str, samples: list[float], seconds: float) -> Line:
    result = f"{max(samples):.0f} MB resident at most; {seconds:.1f} s"
    return Line(measure, result, "600 MB", max(samples) < 600)


def chart(bars: list[tuple[str, str, float]]) -> str:
    """A bar that is over three times Forebay's is cut short."""
    parts, y = [], 8
    for file, group in groupby(bars, lambda bar: bar[0]):
        times = {loader.replace("`", ""): seconds for _, loader, seconds in group}
        parts.append(f'<text x="12" y="{y + 16}" font-weight="600">{file}, in seconds</text>')
        y += 26
        for loader, seconds in sorted(times.items(), key=lambda pair: pair[1]):
            width = 130 * min(seconds / times["Forebay"], 3)
            colour = "#0b6e7f" if loader == "Forebay" else "#b4c0c6"
            label = "… " * (width == 390) + f"{seconds:.2f}"
            parts += [
                f'<text x="290" y="{y + 13}" text-anchor="end">{escape(loader)}</text>',
                f'<rect x="300" y="{y}" width="{width:.0f}" height="17" rx="3" fill="{colour}"/>',
                f'<text x="{308 + width:.0f}" y="{y + 13}">{label}</text>',
            ]
            y += 23
        y += 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="770" height="{y}" '
        'font-family="sans-serif" font-size="13" fill="#16232a">'
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
