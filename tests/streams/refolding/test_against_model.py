"""Random work against the real stack and a model. Each seed plays on a dataset of its own."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tests.support.model import Model, RefusedError, Run

# More seeds, for a longer search than the usual run has time for.
SEEDS = range(int(os.environ.get("MODEL_SEEDS", "12")))
STEPS = 30
LENIENT = {"warn_percent": 100, "force": "true"}


class Play:
    def __init__(self, server, seed):
        self.server, self.random, self.name = server, random.Random(seed), f"seed{seed}"
        self.model = Model(keyed=seed % 4 > 0)
        self.types = {"id": "integer", "a": "integer", "b": "string"}
        self.story, self.seen = [], Counter()
        self.has_table = True

    def play(self):
        self.define()
        moves = {
            self.post: 8, self.replace: 3, self.rerun: 3, self.roll_back: 4,
            self.roll_back_to: 1, self.delete: 2, self.redefine: 1.5, self.drop: 0.4,
        }  # fmt: skip
        for _ in range(STEPS):
            [move] = self.random.choices(list(moves), list(moves.values()))
            move()
            self.compare()
        assert self.server.job(self.name, "verify").status_code == 200, self.story
        return self

    def compare(self):
        table = self.server.table(self.name)
        exists = self.server.sql("SELECT to_regclass(%s) IS NOT NULL", table) == [(True,)]
        assert exists == self.has_table, self.story
        columns = self.model.columns
        texts = ", ".join(f"{name}::text" for name in columns)
        query = f"SELECT {texts}, _load, _line FROM {table} ORDER BY _load, _line"
        expected = [
            (
                *(None if row.get(name) is None else str(row[name]) for name in columns),
                *row["origin"],
            )
            for row in self.model.table()
        ]
        assert (self.server.sql(query) if exists else []) == expected, (self.name, self.story)
        assert self.server.get(f"datasets/{self.name}")["rows"] == len(expected), self.story

    def define(self):
        model = self.model
        self.server.define(
            self.name,
            self.types,
            {"primaryKey": ["id"]} if model.keyed else {},
            columns={"missing": "null"},
            rules=[f"a < {model.limit}"] if model.limit else [],
        )

    def redefine(self):
        change = self.random.choice(["add", "widen", "rule"])
        if change == "add":
            self.model.columns.append(name := f"c{len(self.types)}")
            self.types[name] = "integer"
        elif change == "widen":
            self.types[self.random.choice(["id", "a"])] = "number"
        else:
            self.model.limit = self.random.choice([None, 2, 3])
        self.story.append((change, dict(self.types), self.model.limit))
        self.define()

    def new_file(self, mode):
        chosen = self.random
        names = ["id", *(n for n in self.model.columns[1:] if chosen.random() < 0.7)]
        rows = [
            {n: chosen.randrange(9) if n == "id" else chosen.choice([None, 1, 2, 3]) for n in names}
            for _ in range(chosen.randrange(5))
        ]
        lines = [",".join("" if v is None else str(v) for v in row.values()) for row in rows]
        return Run("", "", mode, list(enumerate(rows, 2))), "\n".join([",".join(names), *lines, ""])

    def mode(self):
        return self.random.choice(
            ["append"] * 3 + ["overwrite"] + ["upsert"] * 4 * self.model.keyed
        )

    def post(self):
        run, text = self.new_file(self.mode())
        self.load(self.server.post(self.name, text, mode=run.mode, **LENIENT), run, None, None)

    def replace(self):
        if replaced := self.pick(lambda run: self.model.is_live(run) and run.mode != "drop"):
            run, text = self.new_file(self.random.choice([replaced.mode, self.mode()]))
            response = self.server.post(
                self.name, text, mode=run.mode, replaces=replaced.id, **LENIENT
            )
            self.load(response, run, self.model.place_of_replacement(replaced), replaced)

    def rerun(self):
        if source := self.pick(lambda run: run.mode != "drop"):
            response = self.server.act({"id": source.id}, "rerun")
            if source.upload in self.model.erased:
                assert response.json()["code"] == "bytes_erased"
            else:
                self.load(response, source, *self.model.place_of_rerun(source))

    def load(self, response, run, number, replaced):
        if response.json().get("code") == "waiting_for_approval":
            response = self.server.act(response.json()["execution"], "approve")
        execution = response.json().get("execution", response.json())
        self.story.append(
            ("load", execution["id"], run.mode, run.file, number, replaced and replaced.id)
        )
        model, run = self.model, replace(run, id=execution["id"], upload=execution["upload"]["id"])
        run = replace(run, first=run.first or (replaced.first if replaced else run.upload))
        rest = model.without([replaced] if replaced else [])

        def apply():
            placed = model.place(run, number)
            # Where it can go straight into the table, its rows yield to those of later loads.
            yielded = {each["line"] for each in self.server.rejects(execution)}
            later = {v["id"] for n, e in rest.items() if n > placed.number for _, v in e.good}
            may_yield = model.keyed and run.mode != "upsert" and response.is_success
            good = [
                g
                for g in placed.good
                if not (may_yield and g[0] in yielded and g[1]["id"] in later)
            ]
            model.change({**rest, placed.number: replace(placed, good=good)})
            self.has_table = True

        self.expect(response, apply, "placed" if number else run.mode)

    def roll_back(self):
        if run := self.pick(self.model.is_live):
            self.take_out(self.server.act({"id": run.id}, "rollback"), [run], f"undo {run.mode}")

    def roll_back_to(self):
        if run := self.pick(self.model.is_live):
            later = [each for number, each in self.model.live.items() if number > run.number]
            self.take_out(self.server.job(self.name, "rollback", to=run.id), later, "to")

    def delete(self):
        if not (run := self.pick(lambda run: run.mode != "drop")):
            return
        model, scope = self.model, self.random.choice(["log", "rows", "everything"])
        response = self.server.delete({"id": run.id}, scope)
        users = [e for e in model.live.values() if e.upload == run.upload and e.id != run.id]
        if scope == "everything" and users:
            assert response.json()["code"] == "upload_in_use"
            return
        self.take_out(response, [run] * (scope != "log"), scope)
        if scope == "everything" and response.is_success:
            model.erased.add(run.upload)

    def drop(self):
        if self.has_table:
            job = self.server.drop(self.name).raise_for_status().json()
            self.story.append(("drop", job["id"]))
            number, self.has_table = self.model.loads + 1, False
            self.model.change({**self.model.live, number: Run(job["id"], "", "drop", [], number)})

    def take_out(self, response, runs, label):
        self.story.append((label, [run.id for run in runs]))
        drops = [run for _, run in sorted(self.model.live.items()) if run.mode == "drop"]

        def apply():
            self.model.change(self.model.without(runs))
            self.has_table |= any(run.id == last.id for run in runs for last in drops[-1:])

        self.expect(response, apply, label)

    def expect(self, response, apply, label):
        try:
            apply()
        except RefusedError as refusal:
            self.seen["refused"] += 1
            assert response.json().get("code") == str(refusal), (
                self.name,
                response.text,
                self.story,
            )
        else:
            self.seen[label] += 1
            assert response.status_code == 200, (self.name, response.text, self.story)

    def pick(self, suits):
        return self.random.choice([run for run in self.model.runs.values() if suits(run)] or [None])


def test_the_table_is_the_models_at_each_step_and_after_a_replay(installation):
    server = installation.start()
    with ThreadPoolExecutor(4) as pool:
        plays = list(pool.map(lambda seed: Play(server, seed).play(), SEEDS))
    seen = sum((play.seen for play in plays), Counter())
    wanted = {
        "placed",
        "undo append",
        "undo upsert",
        "undo overwrite",
        "to",
        "everything",
        "refused",
    }
    assert wanted <= set(seen)
    before = installation.settled_history()

    installation.kill(installation.worker)
    installation.erase_database()
    installation.replay()

    for play in plays:
        play.compare()
    for now, then in zip(installation.settled_history(), before, strict=True):
        assert now == then
