"""Reads git repositories, and never changes a checkout."""

import io
import re
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from jaxperf.errors import JaxperfError
from jaxperf.files import cache_dir, digest, locked
from jaxperf.progress import log
from jaxperf.redact import without_credentials


def git(*arguments: str | Path) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise JaxperfError("This needs git, which is not on PATH. Install it.") from None
    if done.returncode:
        raise JaxperfError(f"git said: {without_credentials(done.stderr.decode(errors='replace').strip())}")
    return done.stdout


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def open(cls, location: str) -> "Repository":
        """A local repository as it is, or our own partial clone of a remote one."""
        if Path(location).expanduser().is_dir():
            local = cls(Path(location).expanduser().resolve())
            if not local.find("HEAD"):
                raise JaxperfError(f"{location} is not a git repository with commits. Give a clone of JAX.")
            return local
        if not re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:", location):
            raise JaxperfError(
                f"{location} is neither a folder nor a git URL. Give a clone of JAX, or its URL."
            )
        clone = cache_dir() / "repositories" / digest(location)
        with locked(clone.with_suffix(".lock")):
            if not clone.exists():
                log.info(f"Cloning {without_credentials(location)}")
                rmtree(draft := clone.with_suffix(".draft"), ignore_errors=True)
                git("clone", "--bare", "--filter=blob:none", "--", location, draft)
                draft.rename(clone)
            else:
                try:
                    git("-C", clone, "fetch", "--tags", "--force", "origin", "+refs/heads/*:refs/heads/*")
                except JaxperfError as error:
                    log.warning(f"Using the clone as it was last fetched. {error}")
        return cls(clone)

    def text(self, *arguments: str) -> str:
        return git("-C", self.path, *arguments).decode(errors="replace").strip()

    def find(self, revision: str) -> "Commit | None":
        try:
            return Commit(
                self, self.text("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            )
        except JaxperfError:
            return None

    def commit(self, revision: str) -> "Commit":
        if found := self.find(revision):
            return found
        raise JaxperfError(f"{self.path} has no revision {revision!r}. Check the name, or fetch it.")


@dataclass(frozen=True)
class Commit:
    repository: Repository
    hash: str

    @property
    def short(self) -> str:
        return self.hash[:10]

    @property
    def parent(self) -> "Commit | None":
        return self.repository.find(f"{self.hash}^")

    @property
    def subject(self) -> str:
        return self.repository.text("show", "--no-patch", "--no-show-signature", "--format=%s", self.hash)

    @property
    def pull_request(self) -> int | None:
        match = re.search(r"pull request #(\d+)|^PR #(\d+)|\(#(\d+)\)$", self.subject)
        return int(next(filter(None, match.groups()))) if match else None

    def read(self, path: str) -> str:
        try:
            return self.repository.text("show", f"{self.hash}:{path}")
        except JaxperfError:
            return ""

    def version_field(self, *names: str) -> str | None:
        """A constant from jax/version.py."""
        match = re.search(
            rf"^(?:{'|'.join(names)})\s*=\s*[\"']([\d.]+)", self.read("jax/version.py"), re.MULTILINE
        )
        return match[1].rstrip(".") if match else None

    @property
    def xla(self) -> str | None:
        """The commit of XLA that this commit builds jaxlib from."""
        for path in (
            "third_party/xla/revision.bzl",
            "third_party/xla/workspace.bzl",
            "MODULE.bazel",
            "WORKSPACE",
        ):
            if match := re.search(r'(?:XLA_COMMIT\s*=\s*"|"xla-)([0-9a-f]{40})', self.read(path)):
                return match[1]
        return None

    def extract_jax(self, destination: Path) -> None:
        """Only the jax folder, so that a partial clone fetches nothing else."""
        archive = git("-C", self.repository.path, "archive", "--format=tar", self.hash, "jax")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(destination)
