"""A dataset as plain Python has it: the fold of its live loads, and when a change is refused."""

from dataclasses import dataclass, field, replace


class RefusedError(Exception):
    pass


@dataclass(frozen=True)
class Run:
    id: str
    upload: str
    mode: str
    # Each is a line and its values, as sent.
    file: list
    number: int = 0
    good: list = field(default_factory=list)
    # The first upload of which it is a rerun or a replacement.
    first: str = ""


class Model:
    def __init__(self, keyed):
        self.keyed = keyed
        self.columns = ["id", "a", "b"]
        self.limit = None
        self.runs, self.live, self.erased = {}, {}, set()
        self.loads = 0

    def table(self, live=None):
        rows = {}
        for run in self.in_effect(self.live if live is None else live):
            for line, values in run.good:
                key, origin = values["id"] if self.keyed else (run.number, line), (run.number, line)
                if key not in rows:
                    rows[key] = {**values, "origin": origin}
                elif run.mode != "upsert":
                    raise RefusedError("key_conflict")
                elif any(rows[key].get(name) != value for name, value in values.items()):
                    rows[key] |= {**values, "origin": origin}
        return sorted(rows.values(), key=lambda row: row["origin"])

    def in_effect(self, live):
        order = [live[number] for number in sorted(live)]
        resets = [n for n, run in enumerate(order) if run.mode in ("overwrite", "drop")]
        return order[max(resets, default=0) :]

    def place(self, run, number):
        """Judge the file, and put it at this place, or else at the end."""
        number = number or self.loads + 1
        others = {n: each for n, each in self.live.items() if n != number}
        below = self.table({n: each for n, each in others.items() if n < number})
        taken = {row["id"] for row in below} if run.mode == "append" else set()
        good = {}
        for line, values in run.file:
            passes = self.limit is None or (values.get("a") or 0) < self.limit
            key = values["id"] if self.keyed else line
            if passes and (run.mode == "upsert" or not self.keyed or key not in {*taken, *good}):
                good[key] = (line, values)
        return replace(run, number=number, good=sorted(good.values(), key=lambda each: each[0]))

    def change(self, live):
        self.table(live)
        self.live = live
        self.runs |= {run.id: run for run in live.values()}
        self.loads = max([self.loads, *live])

    def place_of_rerun(self, source):
        """Its number, or None for the end, and the run that gives way."""
        runs = [run for run in self.runs.values() if run.first == source.first]
        number = max(run.number for run in runs)
        if replaced := next(filter(self.is_live, runs), None):
            return self.place_of_replacement(replaced), replaced
        base = next(iter(self.in_effect(self.live)), None)
        is_hidden = base and base.mode in ("overwrite", "drop") and base.number > number
        return None if is_hidden else number, None

    def place_of_replacement(self, replaced):
        dropped = any(run.mode == "drop" and n > replaced.number for n, run in self.live.items())
        return None if dropped else replaced.number

    def is_live(self, run):
        return run.number in self.live and self.live[run.number].id == run.id

    def without(self, runs):
        return {n: run for n, run in self.live.items() if run.id not in {each.id for each in runs}}
