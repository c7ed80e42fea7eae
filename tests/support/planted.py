"""`python -m tests.support.planted FAULT COMMAND` runs Forebay with a fault planted in it.

The product has no hooks for this. Each fault wraps one of its functions.
"""

import os
import signal
import sys

from forebay.compose.main import main
from forebay.projections.ledger import Ledger
from forebay.projections.projector import Projector
from forebay.projections.sandbox.session import Session
from forebay.projections.writing import Write
from forebay.schemas import events
from forebay.schemas.commands import CompleteJob, CompleteUpload, Conclude, Execute
from forebay.streams.log.writer import LogWriter
from forebay.streams.owning.attempt import Attempt
from forebay.streams.refolding.stored_loads import StoredLoads
from forebay.streams.running.work import Engine, Work
from forebay.streams.validation.validator import Validator


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_after(owner, name, when=lambda *_: True):
    original = getattr(owner, name)

    async def dying(self, *arguments, **options):
        result = await original(self, *arguments, **options)
        if when(*arguments):
            die()
        return result

    setattr(owner, name, dying)


def has_load(outgoing):
    return any(b"forebay.load.completed" in each[-1] for each in outgoing)


def dies_at(point):
    """The points are the rows of the architecture's tables of what a crash leaves behind."""
    point, _, dataset = point.partition(":")
    match point:
        case "uploaded_by_run":
            die_after(
                LogWriter, "command", lambda c: isinstance(c, Execute) and dataset in c.dataset
            )
        case "loaded_by_run":
            ended = Engine.ended

            async def never_told(self, execution_id):
                found = await ended(self, execution_id)
                return die() if found.kind == "load" and dataset in found.dataset else found

            Engine.ended = never_told
        case "announced":
            die_after(Work, "announce")
        case "sql_committed":
            die_after(Session, "commit")
        case "started":
            die_after(LogWriter, "command", lambda command: isinstance(command, Execute))
        case "uploaded":
            die_after(LogWriter, "command", lambda command: isinstance(command, CompleteUpload))
        case "copied":
            die_after(Write, "receive")
        case "acknowledged":
            die_after(Attempt, "conclude")
        case "decided":
            die_after(
                Ledger, "decide_within", lambda _, c, *__: isinstance(c, Conclude | CompleteJob)
            )
        case "committed":
            outgoing = Ledger.outgoing

            async def never_sent(self):
                found = await outgoing(self)
                if has_load(found) or any(b"job.completed" in each.event for each in found):
                    die()
                return found

            Ledger.outgoing = never_sent
        case "sent":
            die_after(LogWriter, "events", lambda _, sent: has_load(sent))
        case "projected":
            die_after(
                Projector,
                "project",
                lambda _, facts, *__: any(isinstance(f.event, events.LoadCompleted) for f in facts),
            )
        case "refolded":
            die_after(StoredLoads, "write")


def chokes_on(how):
    """On any file with the word `poison`."""
    judge_file = Validator.judge_file

    def choking(self, chunks, passwords=()):
        def watched():
            for chunk in chunks:
                if b"poison" in chunk:
                    die() if how == "dying" else 1 / 0
                yield chunk

        return judge_file(self, watched(), passwords)

    Validator.judge_file = choking


def misreads_numbers_in(dataset):
    """As a later release might: stored files give other values than they did."""
    upload = StoredLoads._upload

    async def altered(pieces):
        async for piece in pieces:
            yield piece.replace(b"1", b"7")

    async def choosing(self, load):
        pieces = await upload(self, load)
        return altered(pieces) if load.dataset == dataset else pieces

    StoredLoads._upload = choosing


def commits_rows_first(_):
    """A dual write: the rows commit, and their outcome follows in a transaction of its own."""
    decide_within = Ledger.decide_within

    async def late(self, connection, command, offset=None):
        if isinstance(command, Conclude) and command.written:
            await connection.execute("COMMIT; SELECT pg_sleep(0.3); BEGIN")
        return await decide_within(self, connection, command, offset)

    Ledger.decide_within = late


if __name__ == "__main__":
    fault, _, detail = sys.argv.pop(1).partition(":")
    globals()[fault](detail)
    main()
