import zipfile
from functools import partial
from io import BytesIO
from itertools import count

import pytest

from forebay.schemas.errors import AcquisitionError
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.members import members
from tests.streams.reading.unpacking.packing import (
    CSV,
    PARTS,
    PARTS_IN_ORDER,
    failure,
    flipped,
    packed_by,
    rarred,
    seven_zipped,
    unpack,
)

COMMANDS = [
    *["zip -P sesame", "zip -0 -P sesame", "7z a -tzip -psesame -mm=LZMA -mem=AES128"],
    *["7z a -tzip -psesame -mem=AES256"],
    "bsdtar --format zip --options encryption=aes256 --passphrase sesame -cf",
    *["7z a -t7z -psesame", "7z a -t7z -psesame -mhe", "7z a -t7z -psesame -m0=Copy"],
]
PACKERS = {command: partial(packed_by, command) for command in COMMANDS}
PACKERS["py7zr"] = partial(seven_zipped, password="sesame", header_encryption=True)


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_passwords_are_tried_in_order_and_never_told(pack):
    data = pack(PARTS)
    assert unpack(data, Context(passwords=("barley", "sesame"))) == PARTS_IN_ORDER
    assert failure(data).code == "password_needed"
    error = failure(data, Context(passwords=("barley",)))
    assert error.code == "wrong_password"
    assert "barley" not in error.message


def test_a_password_that_passes_the_check_byte_by_chance_yields_nothing():
    data = packed_by("zip -0 -P sesame", {"a.csv": CSV})

    def passes(password):
        try:
            return zipfile.ZipFile(BytesIO(data)).open("a.csv", pwd=password.encode())
        except RuntimeError:
            return False

    lucky = next(filter(passes, map(str, count())))
    with pytest.raises(AcquisitionError, match="password does not open"):
        next(members(ByteStream([data]), Context(passwords=(lucky,))))
    assert unpack(data, Context(passwords=(lucky, "sesame"))) == [("a.csv", CSV)]


def test_damage_under_aes_is_found():
    data = packed_by("7z a -tzip -psesame -mem=AES256 -mm=Copy", {"a.csv": CSV})
    assert "damaged" in failure(flipped(data, 999), Context(passwords=("sesame",))).message


def test_an_encrypted_rar_is_refused():
    error = failure(rarred({"a.csv": bytes(32)}, flags=0x4), Context(passwords=("sesame",)))
    assert error.code == "archive_unsupported"
    assert "encrypted" in error.message
