"""A dataset: a name, a versioned definition and one table."""

from datetime import datetime

from msgspec import Struct

from forebay.schemas.automation.recipes import AnyRecipe, DerivedStage
from forebay.schemas.automation.runs import Basis, LatestLoad
from forebay.schemas.automation.schedules import Scheduled
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Conventions, SecretPlace
from forebay.schemas.options import ReadOptions
from forebay.schemas.spans import span_of


class Adoption(Struct, frozen=True, kw_only=True):
    """A table as its maker had it, so that a replay can make it again."""

    # Each field's own SQL type.
    types: dict[str, str]
    # The fields that PostgreSQL fills in when a file lacks them.
    defaulted: tuple[str, ...]
    # Identities that are GENERATED ALWAYS, which no UPDATE may name.
    fixed: tuple[str, ...]
    key: tuple[str, ...]
    # In SQL: statements for what it needs, its columns and primary key, and statements for its
    # other constraints and its indexes.
    prelude: tuple[str, ...]
    columns: tuple[str, ...]
    constraints: tuple[str, ...]


class Standing(Struct, frozen=True, kw_only=True):
    """What follows from a dataset's live executions. A rollback can move each of them back."""

    # The load number of the latest overwrite or drop. The rows of earlier loads are gone.
    base_load: int = 0
    # The load number of the latest drop.
    drop_load: int = 0
    # Whether a load since then has a good row. Until one has, the columns may change freely.
    has_rows: bool = False


class Automation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A recipe and its schedules."""

    recipe: AnyRecipe | None = None
    version: int = 0
    # Who saved it last. It runs with that sender's rights.
    author: str | None = None
    # A source's credentials.
    secret: SecretPlace | None = None
    schedules: dict[str, Scheduled] = {}
    basis: Basis | None = None
    # Each input's latest load that a run has been set off by or has seen, and a run so set off.
    heeded: dict[str, str] = {}
    heeding: str | None = None

    @property
    def tick_at(self) -> datetime | None:
        return min(filter(None, (each.next_at for each in self.schedules.values())), default=None)

    @property
    def awaited(self) -> dict[str, str | None] | None:
        """A load of one of these inputs, other than the one given, sets off a run."""
        recipe = self.recipe
        if not (isinstance(recipe, DerivedStage) and recipe.on_load) or self.heeding:
            return None
        return {name: self.heeded.get(name) for name in recipe.reads}


class Dataset(Standing, frozen=True, kw_only=True):
    """The state of one subject of the log. A scenario's, say, has only `automation`."""

    name: str
    table: str
    has_table: bool = False
    # As the table has them. A column that was added later comes after `_load` and `_line`.
    column_order: tuple[str, ...] = ()
    # None until it is declared, or a first file has loaded.
    definition: Definition | None = None
    version: int = 0
    # Whether its types came from a file, and whether a person has set any of the definition.
    inferred: bool = False
    declared: bool = False
    # Whether its fields are those of a query's result, and so follow that.
    derived: bool = False
    adoption: Adoption | None = None
    # How many its live executions leave in its table.
    rows: int = 0
    # The highest load number given out.
    loads: int = 0
    # The format, delimiter and row delimiter of the first load.
    first_format: ReadOptions | None = None
    # The different conventions that each sender's live loads have shown, and how many showed each.
    conventions: dict[str, tuple[tuple[Conventions, int], ...]] = {}
    archive_password: SecretPlace | None = None
    # When its newest file loaded, and since when its definition has expected files.
    last_loaded_at: datetime | None = None
    expecting_since: datetime | None = None
    late: bool = False
    automation: Automation = Automation()
    latest: LatestLoad | None = None
    # Raised whenever rows are taken back, which makes stale what was built on them.
    revision: int = 0
    # The number of its latest event.
    sequence: int = 0

    @property
    def is_open(self) -> bool:
        """Whether the next file decides the fields, as a first one does."""
        return not (self.declared or self.has_rows)

    @property
    def key(self) -> tuple[str, ...]:
        return self.definition.schema.key if self.definition else ()

    @property
    def due_at(self) -> datetime | None:
        """When it is late, unless a file loads first."""
        if not (self.definition and self.definition.expect_every and self.expecting_since):
            return None
        return (self.last_loaded_at or self.expecting_since) + span_of(self.definition.expect_every)

    @property
    def fixed_columns(self) -> tuple[str, ...]:
        return self.adoption.fixed if self.adoption else ()

    def habits_of(self, sender: str) -> Conventions:
        """What all of the sender's earlier files agree on."""
        return Conventions.agreed([shown for shown, _ in self.conventions.get(sender, ())])

    def columns(self, definition: Definition) -> list[tuple[str, str]]:
        """The names and SQL types of its table's columns under a definition."""
        own = self.adoption.types if self.adoption else {}
        return [(name, own.get(name, kind)) for name, kind in definition.schema.columns]
