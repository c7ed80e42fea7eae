"""Who may do what: tokens, and the roles that they hold on datasets."""

from collections.abc import Collection, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from forebay.schemas.admission import mode_of, thresholds_of
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import ForbiddenError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.settings import Settings

# `administer` includes the others.
Role = Literal["upload", "read", "execute", "administer"]
# What an upload may do beyond appending.
Power = Literal["create", "overwrite", "upsert", "replace", "force", "loosen"]

# The roles that see all of a dataset's executions. `upload` sees its own.
OVERSEERS: tuple[Role, ...] = ("read", "execute")
SenderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,62}$")]


class Grant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # A dataset's name, or one like scenario:NAME. * stands for any text but the colon.
    datasets: Annotated[str, Meta(pattern=r"^[^\x00-\x20?\[\]\\%]{1,77}$")]
    roles: Annotated[tuple[Role, ...], Meta(min_length=1)]
    may: tuple[Power, ...] = ()


class Caller(Struct, frozen=True, kw_only=True):
    # What its files and actions go by. Tokens with one name are one sender.
    name: str
    grants: tuple[Grant, ...]

    @property
    def administers_all(self) -> bool:
        return "*" in self.patterns(["administer"])

    def patterns(self, roles: Collection[Role]) -> list[str]:
        """Of the datasets on which it holds any of the roles."""
        wanted = {*roles, "administer"}
        return [grant.datasets for grant in self.grants if wanted.intersection(grant.roles)]

    def recipe_patterns(self, roles: Collection[Role]) -> list[str]:
        """The same for sources, models, specifications and scenarios."""
        return ["*:*"] if self.administers_all else [p for p in self.patterns(roles) if ":" in p]

    def has(self, roles: Collection[Role], subject: str) -> bool:
        patterns = self.recipe_patterns(roles) if ":" in subject else self.patterns(roles)
        return any(fnmatchcase(subject, pattern) for pattern in patterns)

    def has_on(self, roles: Collection[Role], execution: Execution) -> bool:
        is_own = execution.kind == "load" and execution.request.sender == self.name
        return self.has([role for role in roles if role != "upload" or is_own], execution.dataset)

    def sees(self, execution: Execution) -> bool:
        return self.has_on(["upload", *OVERSEERS], execution)

    def may(self, power: Power, dataset: str) -> bool:
        return self.has(["administer"], dataset) or any(
            power in grant.may and fnmatchcase(dataset, grant.datasets) for grant in self.grants
        )


class Token(Caller, frozen=True, kw_only=True):
    id: str
    created_at: datetime
    created_by: str
    expires_at: datetime | None = None
    revoked_at: datetime | None = None

    def is_valid(self, now: datetime) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


class Rights(Struct, frozen=True):
    """What a sender's saved work may do: only what every valid token of that name may."""

    name: str
    callers: tuple[Caller, ...]

    def has(self, role: Role, subject: str) -> bool:
        return bool(self.callers) and all(each.has([role], subject) for each in self.callers)

    def require(self, role: Role, subject: str) -> None:
        self.require_token()
        if not self.has(role, subject):
            raise ForbiddenError(
                "forbidden",
                f"It runs as {self.name}, each of whose tokens needs the role {role} on {subject}.",
            )

    def require_token(self) -> None:
        if not self.callers:
            raise ForbiddenError(
                "author_gone",
                f"It runs as {self.name}, who has no valid token. Save it again to be its author.",
            )


ADMINISTRATOR = Caller(name="admin", grants=(Grant(datasets="*", roles=("administer",)),))
# Who expires uploads.
RETENTION = "retention"


def lacks(roles: Collection[Role], where: str) -> ForbiddenError:
    return ForbiddenError("forbidden", f"This needs the role {' or '.join(roles)} on {where}.")


def check_upload(
    caller: Caller,
    settings: Settings,
    dataset: Dataset,
    request: Request,
    first: Execution | None = None,
) -> None:
    """A rerun needs no grant for what the `first` run of its file had asked for."""
    had: set[Power] = {"create"} if first else set()
    if first:
        had.update(_powers_used(settings, dataset, replace(first.request, mode=first.mode)))
    for power in (each for each in _powers_used(settings, dataset, request) if each not in had):
        if not caller.may(power, dataset.name):
            raise ForbiddenError(
                "forbidden",
                f"This needs `{power}` on {dataset.name}, which the token is not granted.",
            )


def _powers_used(settings: Settings, dataset: Dataset, request: Request) -> Iterator[Power]:
    if dataset.is_open:
        yield "create"
    if (mode := mode_of(dataset, request)) == "overwrite" or mode == "upsert":
        yield mode
    if request.replaces:
        yield "replace"
    if request.force:
        yield "force"
    usual = thresholds_of(settings, dataset, Request(sender=request.sender))
    asked = thresholds_of(settings, dataset, request)
    if any(getattr(asked, name) > getattr(usual, name) for name in Thresholds.__struct_fields__):
        yield "loosen"
