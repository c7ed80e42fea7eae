"""Secrets on the private access topic: encrypted, and never changed once written."""

import base64
import hashlib

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import SecretPlace
from forebay.schemas.names import new_id
from forebay.schemas.settings import Settings
from forebay.streams.log.reader import LogReader
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter

# By their ids. Reading one from Kafka takes longer than a small load does.
_encrypted: dict[str, bytes] = {}


async def keep_secret(log: LogWriter, settings: Settings, dataset: str, secret: str) -> SecretPlace:
    secret_id = new_id()
    receipt = await log.secret(
        dataset, secret_id, cipher_of(settings.require("secret_key")).encrypt(secret.encode())
    )
    return SecretPlace(secret_id, await receipt.offset())


async def archive_passwords(
    topics: Topics, settings: Settings, dataset: Dataset, earlier: SecretPlace | None = None
) -> tuple[str, ...]:
    """Any that the dataset had `earlier`, its own, then the server's."""
    passwords = [settings.archive_password] if settings.archive_password else []
    for place in dict.fromkeys(filter(None, (dataset.archive_password, earlier))):
        passwords.insert(0, await _read(topics, settings, dataset.name, place))
    return tuple(passwords)


async def credentials_of(topics: Topics, settings: Settings, source: Dataset) -> dict[str, str]:
    if (place := source.automation.secret) is None:
        return {}
    return msgspec.json.decode(
        await _read(topics, settings, source.name, place), type=dict[str, str]
    )


async def _read(topics: Topics, settings: Settings, subject: str, place: SecretPlace) -> str:
    if place.id not in _encrypted:
        async with LogReader(topics) as reader:
            partition = (topics.access, topics.partition_of(subject))
            record = await reader.first(partition, place.offset, place.offset + 1)
        _encrypted[place.id] = record.value if record and record.value else b""
    try:
        return cipher_of(settings.secret_key or "").decrypt(_encrypted[place.id]).decode()
    except InvalidToken:
        raise AcquisitionError(
            "secret_unreadable",
            f"The password or credentials of {subject} cannot be decrypted. Give every process "
            "the same FOREBAY_SECRET_KEY, or set them again.",
        ) from None


def cipher_of(key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))
