"""The fold for recipes, schedules and runs."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from forebay.schemas import events
from forebay.schemas.automation.runs import Basis, LatestLoad, Outcome
from forebay.schemas.dataset import Automation, Dataset
from forebay.schemas.events import Event
from forebay.schemas.execution import Execution
from forebay.schemas.facts import Fact


def evolve_lineage(dataset: Dataset, execution: Execution | None, event: Event) -> Dataset:
    """What the stages that read the dataset go by."""
    match event:
        case events.TableRefolded() | events.TableDropped():
            return replace(dataset, revision=dataset.revision + 1)
        case events.LoadCompleted() if execution:
            request = execution.request
            latest = LatestLoad(execution.id, request.process_id, next(iter(request.jobs), None))
            # A file that overwrites a stage's result leaves nothing for the stage to add to.
            breaks = request.basis.corrects if request.basis else execution.resets
            revised = breaks and dataset.automation.basis is not None
            return replace(dataset, latest=latest, revision=dataset.revision + revised)
        case _:
            return dataset


def evolve_automation(state: Automation, execution: Execution | None, event: Event) -> Automation:
    match event:
        case events.RecipeSaved():
            return replace(
                state,
                recipe=event.recipe,
                version=event.version,
                author=event.by,
                secret=event.secret,
            )
        case events.RecipeDeleted() | events.DatasetDeleted():
            return Automation(version=state.version)
        case events.ScheduleSaved(name=name):
            return replace(state, schedules={**state.schedules, name: event.scheduled})
        case events.ScheduleDeleted(name=name):
            return replace(state, schedules={k: v for k, v in state.schedules.items() if k != name})
        case events.ScheduleTicked(name=name):
            running = event.job or state.schedules[name].running
            return _with_schedule(state, name, next_at=event.next_at, running=running)
        case events.LoadCompleted() if execution and execution.request.basis:
            return _built(state, replace(execution.request.basis, execution=execution.id))
        case events.DuplicateFound() if execution and execution.request.basis:
            if execution.request.basis.adds_to:  # only a repeated try, as an addition is forced
                return state
            same = replace(execution.request.basis, execution=event.original, corrects=False)
            return _built(state, same)
        case events.JobStarted(job=job) if job.order and job.order.heeding:
            return replace(state, heeding=event.execution, heeded=job.order.heeding)
    if execution is None or execution.kind != "run" or execution.status == "running":
        return state
    for name, scheduled in state.schedules.items():
        if scheduled.running == execution.id:
            return _with_schedule(state, name, running=None)
    return replace(state, heeding=None) if state.heeding == execution.id else state


def _with_schedule(state: Automation, name: str, **changes: Any) -> Automation:
    return replace(
        state, schedules={**state.schedules, name: replace(state.schedules[name], **changes)}
    )


def _built(state: Automation, basis: Basis) -> Automation:
    heeded = {name: mark.latest for name, mark in basis.inputs.items() if mark.latest}
    return replace(state, basis=basis, heeded=heeded)


def evolve_run(run: Execution, fact: Fact) -> Execution:
    match event := fact.event:
        case events.JobPlanned():
            return replace(run, plan=event.plan, results_from=event.results_from)
        case events.JobStopping():
            return replace(run, stopping=event.stopping)
        case events.OperationStarted(step=at) if run.plan:
            step = run.plan.steps[at]
            began = step.started_at or fact.time
            return _with_step(run, at, status="running", tries=step.tries + 1, started_at=began)
        case events.OperationCommitting(step=at):
            return _with_step(run, at, receipt=event.receipt)
        case events.OperationEnded(step=at, outcome=outcome):
            # Only crashes during one operation count together.
            ended = replace(
                run, crashes=0, results_until=max(run.results_until, event.results_until)
            )
            return _ended(ended, at, outcome, fact.time)
    if run.status == "running" or run.plan is None:
        return run
    for at, step in enumerate(run.plan.steps):
        if step.status == "running":
            run = _ended(run, at, Outcome(error=run.error), fact.time)
        elif step.status == "pending":
            run = _with_step(run, at, status="skipped")
    return run


def _ended(run: Execution, at: int, outcome: Outcome, time: datetime) -> Execution:
    status = "failed" if outcome.error else "completed"
    run = _with_step(run, at, status=status, outcome=outcome, finished_at=time)
    assert run.plan is not None
    steps = list(run.plan.steps)
    for later in range(at + 1, len(steps)):
        if any(steps[before].stops_others for before in steps[later].after):
            steps[later] = replace(steps[later], status="skipped")
    return replace(run, plan=replace(run.plan, steps=tuple(steps)))


def _with_step(run: Execution, at: int, **changes: Any) -> Execution:
    assert run.plan is not None
    steps = list(run.plan.steps)
    steps[at] = replace(steps[at], **changes)
    return replace(run, plan=replace(run.plan, steps=tuple(steps)))
