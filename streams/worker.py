"""A worker: both agents, started afresh after any passing fault.

Starting afresh is also how a worker recovers from a crash, so there is one way back, not many.
"""

import asyncio
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress

import structlog

from forebay.projections.database import Database
from forebay.projections.history import History
from forebay.projections.sandbox.logins import Logins
from forebay.schemas.errors import UnavailableError
from forebay.schemas.names import new_id
from forebay.schemas.settings import Settings
from forebay.streams.faust_app import Agent, run_agent
from forebay.streams.history_agent import HistoryAgent
from forebay.streams.ingest_agent import IngestAgent
from forebay.streams.log.tokens import Tokens
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter
from forebay.streams.owning.resources import AT_ONCE, THREADS, Resources
from forebay.streams.refolding.replay import Replay
from forebay.streams.running.work import SQL_AT_ONCE, Engine
from forebay.streams.tasks import Tasks

_RETRY_SECONDS = 1
# For the last events to reach the history, where their senders wait.
_PROJECTING_SECONDS = 0.2
# Beside one for each running execution: for decisions, the relays and the history, and for
# the snapshots that stages read.
_SPARE_CONNECTIONS = 8 + SQL_AT_ONCE


async def run_worker(settings: Settings) -> None:
    """Runs until it is cancelled, or meets a fault that trying again cannot mend."""
    process_id = new_id()
    with ThreadPoolExecutor(THREADS, thread_name_prefix="pipeline") as threads:
        while True:
            try:
                await _serve(settings, threads, process_id)
            except UnavailableError as error:
                structlog.get_logger().warning("worker_restarting", reason=str(error))
                await asyncio.sleep(_RETRY_SECONDS)


async def _serve(settings: Settings, threads: Executor, process_id: str) -> None:
    topics, tasks = Topics(settings), Tasks()
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(Database(settings, AT_ONCE + _SPARE_CONNECTIONS))
        log = await stack.enter_async_context(LogWriter(topics))
        await database.prepare(await topics.prepare())
        await log.check()
        await Replay(database, topics, threads, process_id).run()
        stack.push_async_callback(tasks.stop)
        resources = Resources(settings, database, log, threads, process_id)
        engine = Engine(resources, History(database), Tokens(log), Logins(database))
        await engine.tokens.catch_up()
        tasks.spawn(engine.tokens.follow())
        tasks.spawn(engine.history.listen())
        # Two apps, so that a flood of rejects to record never delays a chunk or a command.
        ingest = IngestAgent(engine, tasks)
        agents: dict[str, Agent] = {
            f"{settings.consumer_group}-history": HistoryAgent(database, topics, tasks),
            settings.consumer_group: ingest,
        }
        for group, agent in agents.items():
            stack.push_async_callback(_let_go, agent)
            await stack.enter_async_context(run_agent(agent, group, settings, tasks))
            # Before Faust leaves the group too, or the next owner would take this for a crash.
            stack.push_async_callback(_let_go, agent)
        try:
            await tasks.raise_first_fault()
        except asyncio.CancelledError:
            # What does not end in time is rolled back, and the next owner runs it again.
            with suppress(TimeoutError, UnavailableError):
                await asyncio.wait_for(ingest.drain(), settings.drain_seconds)
                await asyncio.sleep(_PROJECTING_SECONDS)
            raise


async def _let_go(agent: Agent) -> None:
    with suppress(UnavailableError):
        await agent.revoke()
