"""Programs that the machine lacks, installed from conda-forge into the cache."""

import os
import shutil
from pathlib import Path

from forebay.compose.local.progress import exclusive, progress_bar, say
from forebay.schemas.errors import ForebayError


def installed(package: str, cache: Path) -> list[Path]:
    """The prefixes of the package's finished installs."""
    return [receipt.parent for receipt in sorted(cache.glob(f"{package}-*/.installed"))]


def install(package: str, major: int, cache: Path, *, needed: str) -> Path:
    """Install a package unless that is done, and return its prefix."""
    import asyncio

    prefix = cache / f"{package}-{major}"
    umask = os.umask(0o022)  # root runs PostgreSQL as another user
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with exclusive(cache / "conda.lock", waiting_for="installing a program"):
            if prefix not in installed(package, cache):
                say(f"This machine lacks {needed}. Looking up {package} {major} in conda-forge")
                # A prefix has its path built in, so it is filled in place and marked at the end.
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(f"{package} {major}.*", prefix, cache / "conda"))
                (prefix / ".installed").touch()
    except Exception as error:  # rattler's errors share no base class
        raise ForebayError(
            "program_missing",
            f"The local stack needs {needed}, and installing it from conda-forge failed. "
            "Check the network (HTTPS_PROXY is honoured) and try again, or install it yourself "
            f"and put it on PATH. Cause: {error}",
        ) from error
    finally:
        os.umask(umask)
    return prefix


async def _install(spec: str, prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with progress_bar(f"Installing it into {prefix}", len(records)) as advance:

        class Reporter(rattler.InstallerReporter):
            def on_transaction_operation_complete(self, operation: int) -> None:
                advance()

        await rattler.install(
            records,
            prefix,
            cache_dir=downloads / "packages",
            show_progress=False,
            reporter=Reporter(),  # type: ignore[abstract]  # the other methods do nothing
        )
