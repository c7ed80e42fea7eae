"""Recipes: the named, versioned things that say how work is done."""

from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, structs

from forebay.schemas.automation.operations import AnyOperation, Part, Place, Sql, Target, Text
from forebay.schemas.automation.parameters import Name, Value
from forebay.schemas.names import check_dataset_name, quote, quote_all
from forebay.schemas.spans import SPAN
from forebay.schemas.table_schema import Field, Schema

Family = Literal["source", "model", "specification", "stage", "scenario"]
FAMILIES: tuple[Family, ...] = ("source", "model", "specification", "stage", "scenario")
MAX_OPERATIONS = 200


def subject_of(family: Family, name: str) -> str:
    """What its events and grants go by. A stage has the name of the dataset that it fills."""
    check_dataset_name(name, family)
    return name if family == "stage" else f"{family}:{name}"


def name_of(subject: str) -> str:
    return subject.rpartition(":")[2]


class Recipe(Part, frozen=True, kw_only=True, tag_field="kind"):
    family: ClassVar[Family]
    description: Text | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class NamedSource(Recipe, frozen=True, kw_only=True, tag="source"):
    """Files, or a PostgreSQL database. Its credentials are kept apart, and encrypted."""

    family = "source"
    # A folder or a glob under the landing directory.
    landing: Text | None = None
    # The same, at an fsspec location. Or a PostgreSQL connection URI.
    url: Text | None = None
    # How long a file must have stayed unchanged.
    settle: Annotated[str, Meta(pattern=SPAN)] = "5s"

    def __post_init__(self) -> None:
        if bool(self.landing) == bool(self.url):
            raise ValueError("a source has either `landing` or `url`")

    @property
    def is_database(self) -> bool:
        return (self.url or "").startswith(("postgresql://", "postgres://"))


class Model(Recipe, frozen=True, kw_only=True, tag="model"):
    family = "model"
    columns: Annotated[tuple[Field, ...], Meta(min_length=1, max_length=1598)]

    def __post_init__(self) -> None:
        Schema(fields=self.columns)  # it refuses a repeated name


class Specification(Recipe, frozen=True, kw_only=True, tag="specification"):
    """With a target its SQL is one query, and without one any statements."""

    family = "specification"
    sql: Sql
    source: Text | None = None
    space: Text | None = None
    target: Target | None = None


class StoreStage(Recipe, frozen=True, kw_only=True, tag="store"):
    family = "stage"
    source: Text
    # A glob that narrows the source's files.
    files: Text = "*"


class DerivedStage(Recipe, frozen=True, kw_only=True):
    family = "stage"
    # Run it whenever an input loads.
    on_load: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def follows(self) -> tuple[str, ...]:
        """The inputs of which a run takes only the new rows."""
        raise NotImplementedError

    @property
    def query(self) -> str:
        raise NotImplementedError


class AnalysisStage(DerivedStage, frozen=True, kw_only=True, tag="analysis"):
    sql: Sql
    inputs: Annotated[tuple[Text, ...], Meta(max_length=100)]
    incremental: bool | tuple[Text, ...] = False
    # How an incremental result is written.
    mode: Literal["append", "upsert"] = "append"

    def __post_init__(self) -> None:
        if self.incremental is True and len(self.inputs) != 1:
            raise ValueError("list in `incremental` the inputs whose new rows are to be taken")
        if not set(self.follows) <= set(self.inputs):
            raise ValueError("`incremental` must name some of the `inputs`")
        if self.mode == "upsert" and not self.incremental:
            raise ValueError("`mode` is for an incremental analysis, as any other overwrites")

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs

    @property
    def follows(self) -> tuple[str, ...]:
        return self.inputs if self.incremental is True else self.incremental or ()

    @property
    def query(self) -> str:
        return self.sql


class ViewStage(DerivedStage, frozen=True, kw_only=True, tag="view"):
    input: Text
    columns: tuple[Text, ...] = ()
    where: Sql | None = None
    incremental: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.input,)

    @property
    def follows(self) -> tuple[str, ...]:
        return self.reads * self.incremental

    @property
    def query(self) -> str:
        return (
            f"SELECT {quote_all(self.columns) or '*'} FROM {quote(self.input)} "
            f"WHERE ({self.where or 'true'}\n) ORDER BY _load, _line"
        )


class InputTable(Place, frozen=True, kw_only=True):
    """Its table has its name, unless it is given one."""

    name: Text
    model: Text
    temporary: bool = False


class Scenario(Recipe, frozen=True, kw_only=True, tag="scenario"):
    family = "scenario"
    # Defaults. Null only shows that a run must give the value.
    parameters: Annotated[dict[Name, Value | None], Meta(max_length=100)] = {}
    inputs: Annotated[tuple[InputTable, ...], Meta(max_length=50)] = ()
    operations: Annotated[tuple[AnyOperation, ...], Meta(max_length=MAX_OPERATIONS)] = ()

    def __post_init__(self) -> None:
        taken = [each.id for each in self.operations if each.id]
        _refuse_repeats("operations have the id", taken)
        _refuse_repeats("inputs have the name", (each.name for each in self.inputs))
        _refuse_repeats(
            "inputs have the table",
            (
                ".".join(filter(None, (each.source, each.table or each.name)))
                for each in self.inputs
            ),
        )
        free = (name for number in count(1) if (name := str(number)) not in taken)
        named = (structs.replace(each, id=each.id or next(free)) for each in self.operations)
        structs.force_setattr(self, "operations", tuple(named))


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise ValueError(f"{times} {what} {name}")


Stage = StoreStage | AnalysisStage | ViewStage
AnyRecipe = NamedSource | Model | Specification | Stage | Scenario
