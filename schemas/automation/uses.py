"""What a recipe or an operation makes use of, and the role that its author needs for that."""

from collections.abc import Iterator
from typing import NamedTuple

from forebay.schemas.access import Role
from forebay.schemas.automation import operations as ops
from forebay.schemas.automation import recipes
from forebay.schemas.errors import UsageError


class Use(NamedTuple):
    role: Role
    # A dataset counts as a stage.
    family: recipes.Family
    name: str
    # For a source.
    of_files: bool = False

    def check_source(self, source: recipes.NamedSource) -> None:
        if source.is_database == self.of_files:
            has, needs = ("a database", "files") if self.of_files else ("files", "a database")
            raise UsageError("wrong_source", f"The source {self.name} is {has}, not {needs}.")


def uses_of(part: ops.Part) -> Iterator[Use]:
    if source := getattr(part, "source", None):
        yield Use(_role_on_source(part), "source", source, isinstance(part, recipes.StoreStage))
    match part:
        case recipes.Scenario():
            for each in (*part.inputs, *part.operations):
                yield from uses_of(each)
        case recipes.DerivedStage():
            yield from (Use("read", "stage", name) for name in part.reads)
        case recipes.InputTable() | ops.CreateTable():
            yield Use("read", "model", part.model)
        case recipes.Specification() | ops.CopyTable() if part.target:
            yield from uses_of(part.target)
        case ops.Target() | ops.Load() if part.dataset:
            yield Use("upload", "stage", part.dataset)
        case ops.Export():
            yield Use("upload", "source", part.to, of_files=True)
        case ops.RunSpecification():
            yield Use("execute", "specification", part.specification)
        case ops.RunStage():
            yield Use("execute", "stage", part.stage)
        case ops.RollBack() if part.dataset:
            yield Use("execute", "stage", part.dataset)
        case ops.RunScenario():
            yield Use("execute", "scenario", part.scenario)
            for rows in part.data:
                yield from uses_of(rows)


def _role_on_source(part: ops.Part) -> Role:
    if isinstance(part, recipes.Specification):
        return "read" if part.target else "execute"
    if isinstance(part, ops.RunSql | ops.DropTable):
        return "execute"
    is_written = isinstance(part, ops.Target | ops.CreateTable | recipes.InputTable)
    return "upload" if is_written else "read"
