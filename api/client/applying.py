"""Definitions as code: reading YAML documents, and what differs between them and a server."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import yaml
from msgspec.structs import replace

from forebay.api.automation_contract import SourceRequest
from forebay.api.client.transport import ServerError
from forebay.api.plain_yaml import PlainYaml, explained
from forebay.schemas.automation.graph import in_order, inputs_of
from forebay.schemas.automation.recipes import (
    FAMILIES,
    AnalysisStage,
    Model,
    Recipe,
    Scenario,
    Specification,
    StoreStage,
    ViewStage,
)
from forebay.schemas.automation.schedules import Schedule
from forebay.schemas.definition import Definition
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.names import check_dataset_name

if TYPE_CHECKING:
    from forebay.api.client.client import Client

T = TypeVar("T")

_KINDS: dict[str, type[Definition | Recipe | Schedule]] = {
    "dataset": Definition,
    "source": SourceRequest,
    "model": Model,
    "specification": Specification,
    "store": StoreStage,
    "analysis": AnalysisStage,
    "view": ViewStage,
    "scenario": Scenario,
    "schedule": Schedule,
}
# Each after all that it may name.
_ORDER = ("dataset", *FAMILIES, "schedule")


@dataclass(frozen=True)
class Entry:
    """One document."""

    file: Path
    family: str
    name: str
    content: Definition | Recipe | Schedule
    # A schedule's stage or scenario.
    owner: Mapping[str, str]

    @property
    def title(self) -> str:
        return f"{self.family} {self.name}" + "".join(f" of {name}" for name in self.owner.values())


@dataclass(frozen=True)
class Change:
    entry: Entry
    # As documents, with no credentials. `before` is None for a new one.
    before: dict[str, Any] | None
    after: dict[str, Any]
    save: Callable[[], object]

    def apply(self) -> None:
        try:
            self.save()
        except ServerError as error:
            raise ForebayError(
                error.code, f"{self.entry.file}, {self.entry.title}: {error.message}"
            ) from error


def read_entries(path: Path) -> list[Entry]:
    """Of a file, or of all the YAML files under a folder, in the order to apply them."""
    files = [path] if path.is_file() else sorted(_yaml_files(path))
    entries: dict[tuple[object, ...], Entry] = {}
    for file in files:
        for entry in _entries_in(file):
            key = (entry.family, entry.name, *entry.owner.items())
            if (first := entries.setdefault(key, entry)) is not entry:
                raise UsageError(
                    "invalid_document", f"The {entry.title} is in {first.file} and again in {file}."
                )
    if not entries:
        raise UsageError("invalid_document", f"{path} has no YAML documents.")
    named = {
        family: {e.name: e.content for e in entries.values() if e.family == family}
        for family in _ORDER
    }
    ranks = {
        "stage": in_order({name: inputs_of(each) for name, each in named["stage"].items()}),
        "dataset": in_order(
            {name: _referenced(name, each) for name, each in named["dataset"].items()}
        ),
    }
    return sorted(
        entries.values(),
        key=lambda e: (
            _ORDER.index(e.family),
            ranks[e.family].index(e.name) if e.family in ranks else 0,
        ),
    )


def changes_for(client: "Client", entries: Sequence[Entry]) -> list[Change]:
    return [
        change for entry in entries if (change := _change_for(client, entry)).before != change.after
    ]


def _yaml_files(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in (".yaml", ".yml") and file.is_file() and not is_hidden:
            yield file


def _entries_in(file: Path) -> Iterator[Entry]:
    try:
        for document in yaml.load_all(file.read_bytes(), PlainYaml):
            for each in (
                document if isinstance(document, list) else [document] * (document is not None)
            ):
                yield _entry(file, each)
    except (ValueError, RecursionError, yaml.YAMLError, UsageError) as error:
        raise UsageError("invalid_document", f"{file}: {explained(error).rstrip('.')}.") from None


def _entry(file: Path, document: Any) -> Entry:
    kind = document.pop("kind", None) if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind.lower() not in _KINDS or "name" not in document:
        raise ValueError(f"each document needs a `name`, and a `kind`: {', '.join(_KINDS)}")
    kind, name, owner = kind.lower(), str(document.pop("name")), {}
    check_dataset_name(name, kind)
    if kind == "schedule":
        owner = {key: str(document.pop(key)) for key in ("stage", "scenario") if key in document}
        if len(owner) != 1:
            raise ValueError(f"the schedule {name} needs either `stage` or `scenario`")
    if kind == "source":
        document |= {
            key: _from_environment(document[key])
            for key in ("url", "credentials")
            if key in document
        }
    try:
        content = msgspec.convert(document, _KINDS[kind])
    except msgspec.ValidationError as error:
        raise ValueError(f"the {kind} {name} is not valid: {error}") from None
    return Entry(
        file, content.family if isinstance(content, Recipe) else kind, name, content, owner
    )


def _from_environment(value: Any) -> Any:
    """So that no secret need be in a file."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ValueError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]]

    if isinstance(value, dict):
        return {key: _from_environment(each) for key, each in value.items()}
    return re.sub(r"\$\{(\w+)\}", variable, value) if isinstance(value, str) else value


def _referenced(name: str, definition: object) -> list[str]:
    assert isinstance(definition, Definition)
    return [key.dataset for key in definition.schema.keys if key.dataset not in ("", name)]


def _change_for(client: "Client", entry: Entry) -> Change:
    name, wanted = entry.name, entry.content
    if isinstance(wanted, Definition):
        view = _if_any(partial(client.dataset, name))
        current = view.definition if view else None
        save = partial(client.define, name, msgspec.json.encode(wanted))
        return Change(
            entry, _plain(current) if current else None, _plain(_as_settled(wanted, current)), save
        )
    if isinstance(wanted, Schedule):
        known = _if_any(partial(client.schedules.get, name, **entry.owner))
        return Change(
            entry,
            _plain(known.schedule) if known else None,
            _plain(wanted),
            partial(client.schedules.save, name, wanted, **entry.owner),
        )
    recipes = client.recipes(wanted.family)
    saved = _if_any(partial(recipes.get, name))
    before, after = _plain(saved.recipe) if saved else None, _plain(wanted)
    if isinstance(wanted, SourceRequest):  # only the server can compare credentials
        would_be = recipes.save(name, wanted, dry_run=True)
        after = _plain(would_be.recipe)
        if saved and before == after and would_be.version != saved.version:
            after["credentials"] = "(changed)"
    return Change(entry, before, after, partial(recipes.save, name, wanted))


def _as_settled(wanted: Definition, current: Definition | None) -> Definition:
    """The first file settles `zoned` where a definition leaves it open. That is no difference."""
    zoned = {field.name: field.zoned for field in current.schema.fields} if current else {}
    fields = tuple(
        replace(field, zoned=zoned.get(field.name))
        if field.type == "datetime"
        and field.zoned is None
        and not (field.timezone and zoned.get(field.name) is False)
        else field
        for field in wanted.schema.fields
    )
    return replace(wanted, schema=replace(wanted.schema, fields=fields))


def _plain(content: object) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(content), type=dict[str, Any])


def _if_any(get: Callable[[], T]) -> T | None:
    try:
        return get()
    except ServerError as error:
        if error.status != 404:
            raise
        return None
