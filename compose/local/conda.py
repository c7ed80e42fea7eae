"""Programs that the machine lacks, installed from conda-forge into the cache."""

import shutil
from pathlib import Path

from forebay.compose.local.locks import filling_cache
from forebay.compose.local.progress import progress_bar, say
from forebay.schemas.errors import ForebayError


def install(package: str, major: int, cache: Path, *, needed: str) -> Path:
    """Install a package unless that is done, and return the folder of its programs."""
    prefix = cache / f"{package}-{major}"
    # A prefix has its own path built in, so it is filled in place and marked at the end.
    receipt = prefix / ".installed"
    if not receipt.exists():
        with filling_cache(cache):
            if not receipt.exists():
                _install_afresh(f"{package} {major}", prefix, needed)
                receipt.touch()
    return prefix / "bin"


def _install_afresh(release: str, prefix: Path, needed: str) -> None:
    import asyncio

    say(f"Not on this machine: {needed}. Looking up {release} in conda-forge")
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        asyncio.run(_install(f"{release}.*", prefix, prefix.with_name("conda")))
    except Exception as error:  # rattler's errors share no base class
        raise ForebayError(
            "program_missing",
            f"The local stack needs {needed}, and installing it from conda-forge failed. "
            "Check the network (HTTPS_PROXY is honoured) and try again, or install it yourself "
            f"and put it on PATH. Cause: {error}",
        ) from error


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
