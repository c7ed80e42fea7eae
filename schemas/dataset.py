"""A dataset: a name, a versioned definition and one table."""

from msgspec import Struct

from forebay.schemas.definition import Definition
from forebay.schemas.execution import Conventions
from forebay.schemas.options import ReadOptions


class SecretPlace(Struct, frozen=True):
    """Where a secret lies in the dataset's partition of the access topic."""

    id: str
    offset: int


class Dataset(Struct, frozen=True, kw_only=True):
    name: str
    table: str
    # None until it is declared, or a first file has loaded.
    definition: Definition | None = None
    version: int = 0
    inferred: bool = False
    # The highest load number given out.
    loads: int = 0
    # The load number of the latest overwrite. The rows of earlier loads are gone.
    base_load: int = 0
    # Until rows are loaded, the columns may change freely.
    has_rows: bool = False
    # The format, delimiter and row delimiter of the first load.
    first_format: ReadOptions | None = None
    # The different conventions that each sender's loaded files have shown.
    conventions: dict[str, tuple[Conventions, ...]] = {}
    archive_password: SecretPlace | None = None
    # The number of its latest event.
    sequence: int = 0

    def habits_of(self, sender: str) -> Conventions:
        """What all of the sender's earlier files agree on."""
        return Conventions.agreed(self.conventions.get(sender, ()))
