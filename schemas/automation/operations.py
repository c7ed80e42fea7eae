"""The operations of a scenario."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from forebay.schemas.automation.parameters import REFERENCE, Values, one_of
from forebay.schemas.definition import Mode

Text = Annotated[str, Meta(pattern=r"^[^\x00]+$", max_length=1000)]
Sql = Annotated[str, Meta(pattern=r"^[^\x00]+$", max_length=200_000)]
OperationId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,63}$")]
Flag = bool | Annotated[str, one_of(Literal["true", "false"])]
Count = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=f"^([0-9]{{1,18}}|{REFERENCE})$")]

# The fields that hold SQL, where a parameter is bound and not filled in.
SQL_FIELDS = ("sql", "rules")


def is_set(flag: bool | str) -> bool:
    return flag in (True, "true")


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Place(Part, frozen=True, kw_only=True):
    """By default Forebay's own database, and there the author's own space."""

    source: Text | None = None
    space: Text | None = None
    table: Text | None = None


class Target(Place, frozen=True, kw_only=True):
    """A dataset, or a table."""

    dataset: Text | None = None
    mode: Annotated[str, one_of(Mode)] | None = None

    def __post_init__(self) -> None:
        if bool(self.dataset) == bool(self.table) or (self.dataset and (self.source or self.space)):
            raise ValueError("a target has either `dataset`, or `table` with its source and space")
        if self.table and self.mode == "upsert":
            raise ValueError("only a dataset takes an upsert")


class Operation(Part, frozen=True, kw_only=True, tag_field="type"):
    # The fields that may give it a title, by preference.
    main: ClassVar[tuple[str, ...]]

    id: OperationId | None = None
    description: Text | None = None
    continue_on_error: bool = False

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def title(self) -> str:
        subject = next(filter(None, (getattr(self, name) for name in self.main)), "")
        if isinstance(subject, Target):
            subject = subject.dataset or subject.table
        return " ".join(str(subject).split())[:80]


class InDatabase(Operation, frozen=True, kw_only=True):
    source: Text | None = None
    space: Text | None = None


class OnRows(InDatabase, frozen=True, kw_only=True):
    """Its rows are a table's, an input table's or a query's."""

    table: Text | None = None
    input: Text | None = None
    sql: Sql | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.table, self.input, self.sql))) != 1:
            raise ValueError("give one of `table`, `input` and `sql`")


class Load(OnRows, frozen=True, kw_only=True, tag="load"):
    main = ("dataset",)
    dataset: Text
    mode: Annotated[str, one_of(Mode)] | None = None
    # Even if the same rows have been loaded before.
    force: Flag = False


class CopyTable(OnRows, frozen=True, kw_only=True, tag="copy_table"):
    main = ("target",)
    target: Target


class Check(OnRows, frozen=True, kw_only=True, tag="check"):
    main = ("table", "input", "sql")
    # SQL conditions. As in a CHECK constraint, a row passes one that is null.
    rules: tuple[Sql, ...] = ()
    required: tuple[Text, ...] = ()
    unique: tuple[Text, ...] = ()
    min_rows: Count | None = None
    max_rows: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (
            not (self.rules or self.required or self.unique)
            and self.min_rows is self.max_rows is None
        ):
            raise ValueError("a check needs rules, required, unique, min_rows or max_rows")


class Export(OnRows, frozen=True, kw_only=True, tag="export"):
    main = ("file",)
    # A source of files, and a path within its folder.
    to: Text
    file: Text
    format: Annotated[str, one_of(Literal["csv", "jsonl"])] | None = None


class RunSql(InDatabase, frozen=True, kw_only=True, tag="sql"):
    main = ("sql",)
    sql: Sql


class CreateTable(InDatabase, frozen=True, kw_only=True, tag="create_table"):
    main = ("table",)
    table: Text
    model: Text
    if_missing: Flag = False


class DropTable(InDatabase, frozen=True, kw_only=True, tag="drop_table"):
    main = ("table",)
    table: Text
    if_exists: Flag = False


class RunSpecification(Operation, frozen=True, kw_only=True, tag="specification"):
    main = ("specification",)
    specification: Text


class RunStage(Operation, frozen=True, kw_only=True, tag="run_stage"):
    main = ("stage",)
    stage: Text
    rebuild: Flag = False
    downstream: Flag = False


class RollBack(Operation, frozen=True, kw_only=True, tag="rollback"):
    main = ("execution", "dataset")
    execution: Text | None = None
    # Its latest live load.
    dataset: Text | None = None

    def __post_init__(self) -> None:
        if bool(self.execution) == bool(self.dataset):
            raise ValueError("give either `execution` or `dataset`")


class Records(Part, frozen=True, kw_only=True):
    """For the input table of that name."""

    name: Text
    data: list[dict[str, Any]]


class PassedRows(Place, frozen=True, kw_only=True):
    """For the input table of that name: records, or the rows of a table or an input table."""

    name: Text
    data: list[dict[str, Any]] | None = None
    input: Text | None = None

    def __post_init__(self) -> None:
        if (self.data is not None) + bool(self.table) + bool(self.input) != 1:
            raise ValueError("give one of `data`, `table` and `input`")


class RunScenario(Operation, frozen=True, kw_only=True, tag="run_scenario"):
    main = ("scenario",)
    scenario: Text
    parameters: Values = {}
    data: tuple[PassedRows, ...] = ()


class MakeInputs(Operation, frozen=True, kw_only=True, tag="inputs"):
    """Forebay puts it first in a scenario that has input tables."""

    main = ("description",)


AnyOperation = (
    Load
    | CopyTable
    | Check
    | Export
    | RunSql
    | CreateTable
    | DropTable
    | RunSpecification
    | RunStage
    | RollBack
    | RunScenario
)
