"""How stages depend on one another, and when a stage's result is out of date."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from forebay.schemas.automation.recipes import AnalysisStage, DerivedStage
from forebay.schemas.automation.runs import Basis, Mark
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import RefusedError
from forebay.schemas.execution import Execution

# Each stage's inputs.
Graph = Mapping[str, Sequence[str]]


def inputs_of(recipe: object) -> tuple[str, ...]:
    return recipe.reads if isinstance(recipe, DerivedStage) else ()


def in_order(graph: Graph) -> list[str]:
    """Each name after its inputs."""
    try:
        return list(TopologicalSorter(dict(sorted(graph.items()))).static_order())
    except CycleError as error:
        raise RefusedError(
            "cycle", f"Stages cannot feed one another in a cycle: {' → '.join(error.args[1])}."
        ) from None


def downstream_of(start: str, graph: Graph) -> list[str]:
    """In order, with the start first."""
    reached = {start: None}
    for name in in_order(graph):
        if any(each in reached for each in graph.get(name, ())):
            reached[name] = None
    return list(reached)


def mark_of(dataset: Dataset) -> Mark:
    return Mark(dataset.loads, dataset.revision, dataset.latest.id if dataset.latest else None)


def has_lost_basis(stage: Dataset, datasets: Mapping[str, Dataset]) -> bool:
    """Whether rows that it was built from, or rows of its own, have been taken back."""
    if (basis := stage.automation.basis) is None:
        return False
    return stage.revision != basis.revision + basis.corrects or any(
        name in datasets and datasets[name].revision != mark.revision
        for name, mark in basis.inputs.items()
    )


def stale_among(datasets: Mapping[str, Dataset]) -> set[str]:
    """`datasets` has the stages and their inputs."""
    graph = {name: inputs_of(each.automation.recipe) for name, each in datasets.items()}
    stale: set[str] = set()
    for name in in_order(graph):
        is_built = name in datasets and datasets[name].automation.basis
        if is_built and (
            has_lost_basis(datasets[name], datasets) or stale.intersection(graph[name])
        ):
            stale.add(name)
    return stale


def is_current(stage: Dataset, inputs: Mapping[str, Dataset]) -> bool:
    basis = stage.automation.basis
    return (
        basis is not None
        and basis.version == stage.automation.version
        and not has_lost_basis(stage, inputs)
        and all(basis.inputs.get(name) == mark_of(each) for name, each in inputs.items())
    )


def why_everything(
    stage: Dataset, inputs: Mapping[str, Dataset], new_loads: Sequence[Execution]
) -> str | None:
    """Why an incremental stage cannot just add to its rows."""
    basis, recipe = stage.automation.basis, stage.automation.recipe
    if basis is None:
        return "it has no result yet"
    if basis.version != stage.automation.version:
        return "the stage has changed"
    if has_lost_basis(stage, inputs):
        return "its result was stale"
    merges = isinstance(recipe, AnalysisStage) and recipe.mode == "upsert"
    for load in new_loads:
        if load.resets:
            return f"{load.dataset} was overwritten"
        if load.rows.updated and not merges:
            return f"rows of {load.dataset} were updated"
    return None


def basis_for(stage: Dataset, inputs: Mapping[str, Dataset], *, adding: bool) -> Basis:
    before = stage.automation.basis
    return Basis(
        version=stage.automation.version,
        inputs={name: mark_of(each) for name, each in inputs.items()},
        revision=stage.revision,
        adds_to=before.execution if before and adding else None,
        corrects=has_lost_basis(stage, inputs),
    )
