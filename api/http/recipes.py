"""Saving, listing and deleting sources, models, specifications, stages and scenarios."""

from collections.abc import Sequence
from typing import Any

import msgspec
from litestar import Response, delete, get, put
from litestar.handlers import HTTPRouteHandler
from msgspec import structs

from forebay.api.automation_contract import (
    BODIES,
    SaveQuery,
    SourceRequest,
    VersionQuery,
)
from forebay.api.contract import ChangeQuery, Done, Paging, Waiting
from forebay.api.http.access import Needs
from forebay.api.http.decoding import body, query
from forebay.api.http.job_views import job_views
from forebay.api.http.openapi import described, named
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.schemas.access import OVERSEERS, Caller, Role, lacks
from forebay.schemas.automation.graph import stale_among
from forebay.schemas.automation.parameters import Parameters, has_reference
from forebay.schemas.automation.planning import missing, saved
from forebay.schemas.automation.recipes import (
    FAMILIES,
    AnyRecipe,
    DerivedStage,
    Family,
    NamedSource,
    Scenario,
    name_of,
    subject_of,
)
from forebay.schemas.automation.sources import without_secrets
from forebay.schemas.automation.sql_text import one_query
from forebay.schemas.automation.uses import uses_of
from forebay.schemas.automation.views import RecipeView
from forebay.schemas.commands import SaveRecipe
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import AcquisitionError, NotFoundError, RefusedError, UsageError
from forebay.schemas.events import RecipeSaved
from forebay.schemas.execution import SecretPlace
from forebay.schemas.names import new_id
from forebay.schemas.pages import Page
from forebay.streams.log.secrets import credentials_of, keep_secret

# Its plan goes into one event, and into each of its jobs.
MAX_BYTES = 512 << 10


def viewers_of(family: Family) -> tuple[Role, ...]:
    return ("upload", *OVERSEERS) if family == "source" else OVERSEERS


def _routes_of(family: Family) -> list[HTTPRouteHandler]:
    one, viewers = f"/v1/{family}s/{{name:str}}", viewers_of(family)
    needs: Needs = "administrator" if family == "source" else ("administer",)

    @get(f"/v1/{family}s", **described(Paging, needs="token"))
    @named(f"list_{family}s", f"The {family}s, by name.")
    async def list_all(request: HttpRequest) -> Page[RecipeView]:
        paging, states = query(request, Paging), await services_of(request).catalog.recipes(family)
        seen = [
            state
            for subject, state in states.items()
            if name_of(subject) > (paging.cursor or "") and request.user.has(viewers, subject)
        ]
        page = await _views(request, seen[: paging.limit])
        return Page(page, page[-1].name if len(seen) > paging.limit else None)

    @get(one, **described(VersionQuery, needs=viewers, about=family))
    @named(f"get_{family}", f"One {family}.")
    async def get_one(request: HttpRequest, name: str) -> RecipeView:
        services, subject = services_of(request), subject_of(family, name)
        if (version := query(request, VersionQuery).version) is None:
            return (await _views(request, [await known_recipe(services, family, name)]))[0]
        fact = await services.catalog.saved_as(subject, version)
        if fact is None or not isinstance(event := fact.event, RecipeSaved):
            raise NotFoundError(
                "version_not_found", f"The {family} {name} has no version {version}."
            )
        return RecipeView(name=name, version=version, author=event.by, recipe=event.recipe)

    @put(
        one,
        request_max_body_size=MAX_BYTES,
        **described(
            *(Waiting, ChangeQuery, SaveQuery),
            needs=needs,
            about=family,
            body=BODIES[family],
            errors=(409, 413),
            accepted=RecipeView,
        ),
    )
    @named(f"put_{family}", f"Make or change a {family}. Whoever saves it is its author.")
    async def put_one(request: HttpRequest, name: str) -> Response[RecipeView]:
        subject_of(family, name)
        recipe = await body(
            request, BODIES[family], f"invalid_{family}", lambda sent: _bare(sent, name)
        )
        if_version, dry_run = (
            query(request, ChangeQuery).if_version,
            query(request, SaveQuery).dry_run,
        )
        return await save(request, name, recipe, if_version, dry_run=dry_run)

    @delete(
        one,
        status_code=200,
        **described(Waiting, ChangeQuery, needs=needs, about=family, errors=(409,), accepted=Done),
    )
    @named(
        f"delete_{family}",
        f"Delete a {family}, and any schedules of it. Its jobs and all data stay.",
    )
    async def delete_one(request: HttpRequest, name: str) -> Response[Done]:
        services, if_version = services_of(request), query(request, ChangeQuery).if_version
        subject = (await known_recipe(services, family, name)).name
        if family != "stage":
            await _refuse_if_used(services, request.user, family, name)
        command = SaveRecipe(
            dataset=subject, id=new_id(), by=request.user.name, recipe=None, if_version=if_version
        )
        done = await services.carry_out(command, query(request, Waiting).wait)
        return Response(Done(done), status_code=200 if done else 202)

    return [list_all, get_one, put_one, delete_one]


async def known_recipe(services: Services, family: Family, name: str) -> Dataset:
    state = await services.catalog.find(subject_of(family, name))
    if state is None or state.automation.recipe is None:
        raise missing(family, name)
    return state


async def save(
    request: HttpRequest,
    name: str,
    recipe: AnyRecipe,
    if_version: int | None,
    *,
    dry_run: bool = False,
) -> Response[RecipeView]:
    services, by, subject = services_of(request), request.user.name, subject_of(recipe.family, name)
    if len(msgspec.json.encode(recipe)) > MAX_BYTES:
        raise UsageError(
            f"invalid_{recipe.family}", f"A {recipe.family} takes {MAX_BYTES:,} bytes at most."
        )
    state = await services.catalog.find(subject) or Dataset(name=subject, table="")
    before, secret = state.automation, None
    if isinstance(recipe, SourceRequest):
        recipe, secret = await _put_credentials_aside(services, state, recipe, dry_run=dry_run)
    await _check(services, request.user, recipe)
    command = SaveRecipe(
        dataset=subject, id=new_id(), by=by, recipe=recipe, secret=secret, if_version=if_version
    )
    if not dry_run and await services.carry_out(command, query(request, Waiting).wait):
        return Response(
            (await _views(request, [await known_recipe(services, recipe.family, name)]))[0]
        )
    version = before.version + ((recipe, secret) != (before.recipe, before.secret))
    view = RecipeView(name=name, version=version, author=by, recipe=recipe)
    return Response(view, status_code=200 if dry_run else 202)


def _bare(sent: Any, name: str) -> Any:
    """A document as `apply` takes it, or as a GET has answered."""
    if not isinstance(sent, dict):
        return sent
    if str(sent.pop("name", name)) != name:
        raise ValueError("its `name` is not the one in the path")
    return sent.get("recipe", sent)


async def _check(services: Services, caller: Caller, recipe: AnyRecipe) -> None:
    """A run checks all this again, with its parameters filled in."""
    for use in (
        use for use in uses_of(recipe) if recipe.family == "stage" or not has_reference(use.name)
    ):
        if not caller.has([use.role], subject := subject_of(use.family, use.name)):
            raise lacks([use.role], subject)
        if use.family == "source":
            use.check_source((await saved(services.catalog, NamedSource, use.name))[0])
    if isinstance(recipe, DerivedStage):
        one_query(recipe.query, Parameters({}))


async def _put_credentials_aside(
    services: Services, state: Dataset, asked: SourceRequest, *, dry_run: bool
) -> tuple[NamedSource, SecretPlace | None]:
    plain = {name: value for name, value in structs.asdict(asked).items() if name != "credentials"}
    source, in_url = without_secrets(NamedSource(**plain))
    if asked.credentials is None and not in_url:
        return source, state.automation.secret
    if not (credentials := in_url | (asked.credentials or {})):
        return source, None
    if source.landing or (source.is_database and credentials.keys() - {"user", "password"}):
        raise UsageError(
            "invalid_source",
            "A database takes only `user` and `password`, and a landing folder no credentials.",
        )
    try:
        if credentials == await credentials_of(services.log.topics, services.settings, state):
            return source, state.automation.secret
    except AcquisitionError:  # the key has changed, and this puts that right
        pass
    if dry_run:
        return source, SecretPlace("", 0)
    text = msgspec.json.encode(credentials).decode()
    return source, await keep_secret(services.log, services.settings, state.name, text)


async def _refuse_if_used(services: Services, caller: Caller, family: Family, name: str) -> None:
    others = await services.catalog.recipes("specification", "stage", "scenario")
    users = {
        f"the {recipe.family} {name_of(subject)}"
        if caller.has(OVERSEERS, subject)
        else "another's recipe"
        for subject, state in others.items()
        if (recipe := state.automation.recipe) and subject != subject_of(family, name)
        if any((use.family, use.name) == (family, name) for use in uses_of(recipe))
    }
    if users:
        raise RefusedError(
            "in_use", f"It is used by {', '.join(sorted(users)[:8])}. Change that first."
        )


async def _views(request: HttpRequest, states: Sequence[Dataset]) -> list[RecipeView]:
    services = services_of(request)
    families = {each.automation.recipe.family for each in states if each.automation.recipe}
    stale = (
        stale_among(await services.catalog.stages_and_inputs()) if "stage" in families else set()
    )
    runs = await services.history.latest_runs([each.name for each in states])
    jobs = dict(
        zip(
            (run.dataset for run in runs),
            await job_views(services.history, request.user, runs),
            strict=True,
        )
    )
    return [
        RecipeView(
            name=name_of(each.name),
            version=each.automation.version,
            author=each.automation.author or "",
            recipe=recipe,
            has_credentials=bool(each.automation.secret) if recipe.family == "source" else None,
            stale=each.name in stale if recipe.family == "stage" else None,
            titles=[o.title for o in recipe.operations] if isinstance(recipe, Scenario) else None,
            latest_job=jobs.get(each.name),
        )
        for each in states
        if (recipe := each.automation.recipe)
    ]


ROUTES = [route for family in FAMILIES for route in _routes_of(family)]
