"""Kafka's jars: those listed in jars.txt, fetched by their coordinates and checked."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from forebay.compose.local.locks import filling_cache
from forebay.compose.local.progress import progress_bar
from forebay.schemas.errors import ForebayError


class Jar(NamedTuple):
    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def coordinates(self) -> str:
        return f"{self.group}:{self.artifact}:{self.version}"

    def path(self, repository: Path) -> Path:
        folder = repository.joinpath(*self.group.split("."), self.artifact, self.version)
        return folder / f"{self.artifact}-{self.version}.jar"

    def is_intact(self, repository: Path) -> bool:
        try:
            with self.path(repository).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except FileNotFoundError:
            return False


def listed_jars() -> list[Jar]:
    lines = Path(__file__).with_name("jars.txt").read_text().splitlines()
    return [Jar(*line.replace(":", " ").split()) for line in lines if not line.startswith("#")]


def fetch_jars(jars: list[Jar], cache: Path) -> list[Path]:
    """The jars' paths. Those that are absent or damaged are downloaded first."""
    repository = cache / "jars"
    if not all(jar.is_intact(repository) for jar in jars):
        with filling_cache(cache):
            if missing := [jar for jar in jars if not jar.is_intact(repository)]:
                _download_all(missing, repository)
    return [jar.path(repository) for jar in jars]


def _download_all(jars: list[Jar], repository: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    with progress_bar(f"Downloading Kafka into {repository}", len(jars)) as advance:
        pool = ThreadPoolExecutor(4)
        try:
            for download in as_completed([pool.submit(_download, jar, repository) for jar in jars]):
                download.result()
                advance()
        finally:
            pool.shutdown(cancel_futures=True)


def _download(jar: Jar, repository: Path) -> None:
    from jgo.maven import MavenContext

    path = jar.path(repository)
    path.unlink(missing_ok=True)  # jgo trusts any file that it finds
    maven = MavenContext(repo_cache=repository, local_repos=[], timeout=30)
    try:
        maven.project(jar.group, jar.artifact).at_version(jar.version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise ForebayError(
            "download_failed",
            f"Could not download {jar.coordinates}. Check the network (HTTPS_PROXY is honoured) "
            f"and try again, or copy {repository} from a machine that has it. Cause: {error}",
        ) from error
    if not jar.is_intact(repository):
        path.unlink()
        raise ForebayError(
            "download_corrupt",
            f"The download of {jar.coordinates} has the wrong SHA-256 and was deleted. "
            "Try again; if it recurs, a proxy or mirror is changing the file.",
        )
