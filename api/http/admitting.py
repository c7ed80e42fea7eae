"""What a request to load a file asks for, and whether its sender may. For a POST and for tus."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from forebay.api.contract import LoadQuery, RunQuery
from forebay.api.http.decoding import part_of
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.states import new_dataset
from forebay.schemas import admission
from forebay.schemas.access import check_upload
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import UnavailableError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.names import check_dataset_name
from forebay.schemas.options import ReadOptions

IDEMPOTENCY_KEY = "Idempotency-Key"
LOAD_OPTIONS = (LoadQuery, RunQuery, Thresholds, ReadOptions)
_LOOK_SECONDS = 0.5


async def admit(
    request: HttpRequest, name: str, given: Mapping[str, str]
) -> tuple[Dataset, Request]:
    """What is refused now, even for a database that is away, spares sending a large file."""
    services, caller = services_of(request), request.user
    asked: dict[str, Any] = structs.asdict(part_of(given, LoadQuery)) | structs.asdict(
        part_of(given, RunQuery)
    )
    asked["label"] = asked["label"] or f"{datetime.now(UTC):%Y%m%d%H%M%S}"
    key = request.headers.get(IDEMPOTENCY_KEY)
    wanted = Request(
        **asked,
        read=part_of(given, ReadOptions),
        thresholds=part_of(given, Thresholds),
        # Hashed with its sender, so that it can be of any length, and is each sender's own.
        idempotency_key=key and hashlib.sha256(f"{caller.name}/{key}".encode()).hexdigest(),
        sender=caller.name,
    )
    dataset = await services.history.find_dataset(check_dataset_name(name))
    dataset = dataset or new_dataset(name, services.settings.data_schema)
    if wanted.replaces:
        replaced = await services.history.find_execution(wanted.replaces)
        if replaced and not (
            replaced.dataset == name and caller.has_on(["upload", "execute"], replaced)
        ):
            replaced = None
        if not (key and replaced):  # a retry finds it replaced by its own first try
            admission.check_replacement(dataset, replaced)
        wanted = structs.replace(wanted, mode=wanted.mode or (replaced.mode if replaced else None))
    if not caller.has(["administer"], name):
        # Settled now, so that a later definition cannot turn it into a mode that was not granted.
        wanted = structs.replace(wanted, mode=admission.mode_of(dataset, wanted))
        check_upload(caller, services.settings, dataset, wanted)
    if wanted.mode:
        admission.check_mode(dataset, wanted.mode)
    return dataset, wanted


async def while_wanted(
    services: Services,
    execution_id: str,
    pieces: AsyncIterator[bytes],
    check: Callable[[Execution], None],
) -> AsyncIterator[bytes]:
    """The pieces, until `check` raises about their execution."""
    now = asyncio.get_running_loop().time
    due = now() + _LOOK_SECONDS
    async for piece in pieces:
        yield piece
        if now() > due:
            with suppress(UnavailableError):
                if execution := await services.history.find_execution(execution_id):
                    check(execution)
            due = now() + _LOOK_SECONDS
