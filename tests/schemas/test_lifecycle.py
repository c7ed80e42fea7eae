"""`decide` and `evolve`: a history, a command, and the outcome."""

from datetime import UTC, datetime

import pytest

from forebay.schemas import commands, events
from forebay.schemas.dataset import Dataset
from forebay.schemas.decide import decide
from forebay.schemas.definition import Definition, Thresholds
from forebay.schemas.errors import Failure, LoadError
from forebay.schemas.evolve import evolve
from forebay.schemas.execution import Content, Reading, Request, Rows, Steps, Upload
from forebay.schemas.facts import Fact, decode_fact, encode_fact
from forebay.schemas.table_schema import Field, Schema

NAMES = {"dataset": "d", "execution": "e"}
CONTENT = Content(size=4, chunks=1, sha256="00")

start = commands.Execute(**NAMES, request=Request(sender="me", label="L"), upload=Upload("e", 0))
finish = commands.CompleteUpload(**NAMES, content=CONTENT)
abandon = commands.AbandonUpload(**NAMES, error=Failure("upload_broken_off", "."))
begin = commands.BeginAttempt(**NAMES, loading=True)
recover = commands.BeginAttempt(**NAMES, loading=True, after_crash=True)


def complete(read=1, inserted=1):
    rows = Rows(read=read, good=1, inserted=inserted)
    findings = commands.Findings(attempt=1, rows=rows, batches=1, offset=0, reading=Reading())
    return commands.Conclude(
        **NAMES, findings=findings, load_number=1, rows=rows, thresholds=Thresholds()
    )


def define(kind):
    definition = Definition(schema=Schema(fields=(Field(name="a", type=kind),)))
    return commands.Define(dataset="d", id="c", definition=definition)


def after(*history):
    """The state that the commands lead to, with each event taken through its wire format."""
    dataset, execution = Dataset(name="d", table='"data"."d"'), None
    for command in history:
        for event in decide(dataset, execution, command):
            fact = Fact("d", dataset.sequence + 1, datetime(2027, 1, 1, tzinfo=UTC), event)
            assert decode_fact(encode_fact(fact)) == fact
            dataset, execution = evolve(dataset, execution, fact)
    return dataset, execution


@pytest.mark.parametrize(
    ("history", "steps"),
    [
        ([start], Steps("uploading")),
        ([start, finish], Steps("uploaded", "waiting_to_validate")),
        ([start, begin], Steps("uploading", "validating", "loading")),
        ([start, begin, abandon], Steps("upload_failed")),
        ([start, begin, finish, complete()], Steps("uploaded", "validation_complete", "loaded")),
    ],
)
def test_steps(history, steps):
    assert after(*history)[1].steps == steps


@pytest.mark.parametrize(
    ("history", "command"),
    [
        ([start], start),
        ([start, finish], finish),
        ([start, finish], abandon),
        ([start, abandon], finish),
        ([start, finish, begin, complete()], complete()),
        ([], finish),
    ],
)
def test_nothing_happens(history, command):
    assert decide(*after(*history), command) == []


@pytest.mark.parametrize(
    ("history", "command", "code"),
    [
        ([start, begin], complete(), "upload_incomplete"),
        ([start, finish, begin], complete(read=2), "rows_unaccounted"),
        ([start, finish, begin], complete(inserted=0), "rows_unaccounted"),
    ],
)
def test_a_load_that_would_break_an_invariant_cannot_commit(history, command, code):
    with pytest.raises(LoadError) as refusal:
        decide(*after(*history), command)
    assert refusal.value.code == code


def test_only_crashes_count_against_a_file():
    assert after(start, finish, *[begin] * 5, recover, recover)[1].status == "running"
    assert after(start, finish, begin, recover, recover, recover)[1].error.code == "worker_crashed"


def test_types_change_freely_until_rows_are_loaded():
    assert after(define("string"), define("integer"))[0].version == 2
    [declined] = decide(*after(define("string"), start, finish, begin, complete()), define("date"))
    assert declined.error.code == "definition_locked"


def test_the_same_definition_makes_no_new_version():
    assert decide(*after(define("date")), define("date")) == [events.CommandDeclined(command="c")]
