"""The rules for recipes, schedules and runs."""

from datetime import timedelta

from forebay.schemas import commands, events
from forebay.schemas.automation.recipes import DerivedStage, name_of
from forebay.schemas.automation.runs import Order, Stopping
from forebay.schemas.automation.schedules import Scheduled, Timing
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import Failure
from forebay.schemas.events import Event
from forebay.schemas.execution import Execution, Job, Request

# A tick that is later than this was missed.
PATIENCE = timedelta(minutes=1)
MAX_SCHEDULES = 100


def version_conflict(command: commands.SaveRecipe | commands.Define, version: int) -> Event | None:
    if command.if_version in (None, version):
        return None
    return _declined(
        command.id, "version_differs", f"It is at version {version} by now. Look at it again."
    )


def save_recipe(dataset: Dataset, command: commands.SaveRecipe) -> Event:
    state, recipe = dataset.automation, command.recipe
    version = state.version if state.recipe else 0
    if conflict := version_conflict(command, version):
        return conflict
    if (recipe, command.secret) == (state.recipe, state.secret) and (
        recipe is None or command.by == state.author
    ):
        return events.CommandDeclined(command=command.id)
    if recipe is None:
        return events.RecipeDeleted(command=command.id, by=command.by)
    return events.RecipeSaved(
        command=command.id,
        by=command.by,
        version=state.version + 1,
        recipe=recipe,
        secret=command.secret,
    )


def save_schedule(dataset: Dataset, command: commands.SaveSchedule) -> Event:
    schedules, new = dataset.automation.schedules, command.schedule
    old = schedules.get(command.name)
    if (old and (old.schedule, old.author)) == (new and (new, command.by)):
        return events.CommandDeclined(command=command.id)
    if new is None:
        return events.ScheduleDeleted(command=command.id, by=command.by, name=command.name)
    if dataset.automation.recipe is None and dataset.definition is None:
        return _declined(command.id, "not_found", f"There is no {name_of(dataset.name)}.")
    if old is None and len(schedules) >= MAX_SCHEDULES:
        return _declined(command.id, "too_many_schedules", f"It has {MAX_SCHEDULES} schedules.")
    since, next_at = command.at, new.after(command.at, command.at)
    timing = ("enabled", *Timing.__struct_fields__)
    if old and all(getattr(old.schedule, name) == getattr(new, name) for name in timing):
        since, next_at = old.since, old.next_at
    scheduled = Scheduled(
        schedule=new,
        author=command.by,
        since=since,
        next_at=next_at if new.enabled else None,
        running=old.running if old else None,
    )
    return events.ScheduleSaved(command=command.id, name=command.name, scheduled=scheduled)


def tick(dataset: Dataset, command: commands.Tick) -> list[Event]:
    """The tick and its job are one decision, so it fires once."""
    now, scheduled = command.now, dataset.automation.schedules.get(command.name)
    if scheduled is None or scheduled.next_at is None or now < scheduled.next_at:
        return []
    schedule = scheduled.schedule
    recent = schedule.after(max(now - PATIENCE, scheduled.since), scheduled.since)
    is_missed = schedule.missed == "skip" and not (recent and recent <= now)
    ticked = events.ScheduleTicked(
        name=command.name,
        due_at=scheduled.next_at,
        next_at=schedule.after(now, scheduled.since),
        job=None if scheduled.running or is_missed else command.execution,
        skipped="overlap" if scheduled.running else "missed" if is_missed else None,
    )
    order = Order(
        rebuild=schedule.rebuild,
        downstream=schedule.downstream,
        parameters=schedule.parameters,
        schedule=command.name,
    )
    return [ticked, _run(command.execution, order, scheduled.author)] if ticked.job else [ticked]


def heed(dataset: Dataset, command: commands.Heed) -> list[Event]:
    state = dataset.automation
    recipe, heeded = state.recipe, state.heeded
    if not (isinstance(recipe, DerivedStage) and recipe.on_load) or state.heeding:
        return []
    if not (
        fresh := [load for name, load in command.latest.items() if heeded.get(name) != load.id]
    ):
        return []
    order = Order(heeding={name: load.id for name, load in command.latest.items()})
    return [_run(command.execution, order, state.author or "", fresh[0].process_id or fresh[0].id)]


def stop(run: Execution, command: commands.Terminate) -> Event:
    if run.stopping:
        return events.CommandDeclined(command=command.id)
    return events.JobStopping(
        execution=run.id, stopping=Stopping(request=command.id, by=command.by)
    )


def _run(job: str, order: Order, sender: str, process_id: str | None = None) -> Event:
    request = Request(sender=sender, process_id=process_id or job)
    return events.JobStarted(execution=job, job=Job(kind="run", order=order), request=request)


def _declined(command: str, code: str, message: str) -> Event:
    return events.CommandDeclined(command=command, error=Failure(code, message))
