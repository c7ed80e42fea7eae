"""Secrets on the private access topic: encrypted, and never changed once written."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken

from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import SecretPlace
from forebay.schemas.names import new_id
from forebay.schemas.settings import Settings
from forebay.streams.log.reader import LogReader
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter


async def keep_secret(log: LogWriter, settings: Settings, dataset: str, secret: str) -> SecretPlace:
    secret_id = new_id()
    receipt = await log.secret(
        dataset, secret_id, _cipher(settings.require("secret_key")).encrypt(secret.encode())
    )
    return SecretPlace(secret_id, await receipt.offset())


async def archive_passwords(
    topics: Topics, settings: Settings, dataset: Dataset, earlier: SecretPlace | None = None
) -> tuple[str, ...]:
    """Any that the dataset had `earlier`, its own, then the server's."""
    passwords = [settings.archive_password] if settings.archive_password else []
    for place in dict.fromkeys(filter(None, (dataset.archive_password, earlier))):
        async with LogReader(topics) as reader:
            partition = (topics.access, topics.partition_of(dataset.name))
            record = await reader.first(partition, place.offset, place.offset + 1)
        try:
            encrypted = record.value if record and record.value else b""
            passwords.insert(0, _cipher(settings.secret_key or "").decrypt(encrypted).decode())
        except InvalidToken:
            raise AcquisitionError(
                "secret_unreadable",
                "The dataset's archive password cannot be decrypted. Give every process the same "
                "FOREBAY_SECRET_KEY, or set the password again.",
            ) from None
    return tuple(passwords)


def _cipher(key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))
