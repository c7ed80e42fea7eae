"""Lengths of time as people type them: 30s, 90m, 25h, 7d."""

from datetime import timedelta

SPAN = r"^[1-9][0-9]{0,4}[smhd]$"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def span_of(text: str) -> timedelta:
    text = text.strip()
    return timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
