"""Reads git repositories, and never changes a checkout."""

import io
import os
import re
import subprocess
import tarfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import copy, rmtree

from packaging.version import InvalidVersion, Version

from jaxperf import deadline
from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import cache_dir, digest, locked
from jaxperf.processes import without_git_variables
from jaxperf.progress import log
from jaxperf.records.ancestry import NAME_LENGTH
from jaxperf.redact import without_credentials


class GitError(JaxperfError):
    pass


def git(*arguments: str | Path, variables: dict[str, str] | None = None, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments],
            capture_output=True,
            input=given,
            env=without_git_variables(os.environ) | (variables or {}),
            timeout=deadline.remaining(),
        )
    except subprocess.TimeoutExpired:
        raise deadline.OutOfTime from None
    except FileNotFoundError:
        raise JaxperfError("This needs git, which is not on PATH. Install it.") from None
    if done.returncode:
        raise GitError(f"git said: {without_credentials(done.stderr.decode(errors='replace').strip())}")
    return done.stdout


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def open(cls, location: str, partial: bool = True) -> "Repository":
        """A local repository as it is, or our own clone of a remote one. A `partial` clone fetches files on demand."""
        if Path(location).expanduser().is_dir():
            local = cls(Path(location).expanduser().resolve())
            if not local.find("HEAD"):
                local._raise_a_refusal()
                raise JaxperfError(f"{location} is not a git repository with commits. Give a clone.")
            return local
        if not re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:", location):
            raise JaxperfError(f"{location} is neither a folder nor a git URL. Give a clone, or its URL.")
        clone = cache_dir() / "repositories" / digest(location if partial else [location])
        with locked(clone.with_suffix(".lock")):
            if not clone.exists():
                log.info(f"Cloning {without_credentials(location)}")
                rmtree(draft := clone.with_suffix(".draft"), ignore_errors=True)
                git("clone", "--bare", *["--filter=blob:none"] * partial, "--", location, draft)
                draft.rename(clone)
            else:
                try:
                    git("-C", clone, "fetch", "--tags", "--force", "origin", "+refs/heads/*:refs/heads/*")
                except GitError as error:
                    log.warning(f"Using the clone as it was last fetched. {error}")
        return cls(clone)

    def text(self, *arguments: str) -> str:
        return git("-C", self.path, *arguments).decode(errors="replace").strip()

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """Return the repository in whose working tree the folder lies, if it has commits."""
        if any((above / ".git").exists() for above in (folder, *folder.parents)):
            with suppress(GitError):
                found = cls(Path(cls(folder).text("rev-parse", "--show-toplevel")))
                return found if found.find("HEAD") else None
        return None

    @classmethod
    def here(cls, advice: str) -> "Repository":
        """Return the repository of the working folder, or raise an error that ends with the advice."""
        if found := cls.around(Path.cwd()):
            return found
        cls(Path.cwd())._raise_a_refusal()
        raise JaxperfError(f"This is no git repository with commits. {advice}")

    def _raise_a_refusal(self) -> None:
        """git refuses a repository of another user, as one that is mounted in a container often is."""
        try:
            self.text("rev-parse", "--git-dir")
        except GitError as error:
            if "safe.directory" in str(error):
                raise

    @property
    def origin(self) -> str:
        with suppress(GitError):
            return self.text("config", "--get", "remote.origin.url")
        return ""

    @property
    def default_branch(self) -> str | None:
        """Its name, without a remote's. None where nothing says which branch it is."""
        with suppress(GitError):
            # In a clone of a single branch, origin/HEAD can only ever name that one.
            if "*" in self.text("config", "--get-all", "remote.origin.fetch"):
                return self.text("symbolic-ref", "--short", "refs/remotes/origin/HEAD").partition("/")[2]
        if usual := next((name for name in ("main", "master", "trunk") if self.tips(name)), None):
            return usual
        branches = self.text("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
        return branches[0] if len(branches) == 1 and not self.text("remote") else None

    @property
    def current_branch(self) -> str:
        """HEAD where no branch is checked out."""
        return self.text("rev-parse", "--abbrev-ref", "HEAD")

    def tips(self, branch: str) -> "list[Commit]":
        """Return the branch as it is here, and as it was last fetched."""
        return list(filter(None, map(self.find, (branch, f"origin/{branch}"))))

    def find(self, revision: str) -> "Commit | None":
        try:
            return Commit(
                self, self.text("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
            )
        except GitError:
            return None

    def commit(self, revision: str) -> "Commit":
        """A branch that was fetched and never checked out goes by its own name, as it does in `git checkout`."""
        if found := self.find(revision) or self.find(f"origin/{revision}"):
            return found
        raise JaxperfError(f"{self.path} has no revision {revision!r}. Check the name, or fetch it.")

    def release(self, package: str, version: str) -> "Commit":
        """The commit tagged as `1.2`, `v1.2`, `NAME-1.2` or the like."""
        name = re.sub(r"[-_.]", "[-_.]", package)
        for tag in sorted(self.text("tag", "--list").splitlines(), key=len, reverse=True):
            if named := re.fullmatch(
                rf"(?:(?:{name}|release|version)[-_/@=]*)?v?\.?(\d.*)", tag, re.IGNORECASE
            ):
                with suppress(InvalidVersion):
                    if Version(named[1]) == Version(version):
                        return self.commit(f"refs/tags/{tag}")
        raise JaxperfError(
            f"The clone has no tag for {package} {version}. Fetch its tags with `git fetch --tags`."
        )


@dataclass(frozen=True)
class Commit:
    repository: Repository
    hash: str

    @property
    def short(self) -> str:
        return self.hash[:NAME_LENGTH]

    @property
    def parent(self) -> "Commit | None":
        return self.repository.find(f"{self.hash}^")

    @property
    def subject(self) -> str:
        return self.repository.text("show", "--no-patch", "--no-show-signature", "--format=%s", self.hash)

    @property
    def date(self) -> str:
        return self.repository.text("show", "--no-patch", "--no-show-signature", "--format=%cs", self.hash)

    @property
    def depth(self) -> int:
        """How many commits lead up to it along first parents. It orders the commits of a history."""
        if self.repository.text("rev-parse", "--is-shallow-repository") == "true":
            raise JaxperfError(
                "A shallow clone cannot place its commits in a history. Run `git fetch --unshallow`."
            )
        return int(self.repository.text("rev-list", "--count", "--first-parent", self.hash))

    @property
    def is_jax(self) -> bool:
        return self.version_field("_version", "__version__") is not None

    def line_to(self, last: "Commit") -> list["Commit"]:
        """This commit, then the first-parent line to `last` from where they fork: a tag is often off main."""
        try:
            fork = self.repository.text("merge-base", self.hash, last.hash)
        except GitError:
            raise JaxperfError(
                "The clone lacks the history between the two. Run `git fetch --unshallow`."
            ) from None
        if fork == last.hash != self.hash:
            raise JaxperfError(f"{self.short} comes after {last.short}. Give the older commit first.")
        line = self.repository.text("rev-list", "--first-parent", "--reverse", f"{fork}..{last.hash}").split()
        return [Commit(self.repository, name) for name in dict.fromkeys([self.hash, fork, *line])]

    @property
    def pull_request(self) -> int | None:
        match = re.search(r"pull request #(\d+)|^PR #(\d+)|\(#(\d+)\)$", self.subject)
        return int(next(filter(None, match.groups()))) if match else None

    def read(self, path: str) -> str:
        try:
            return self.repository.text("show", f"{self.hash}:{path}")
        except GitError:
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

    def check_out(self, destination: Path) -> None:
        """Into a new clone that borrows the repository's objects. Large data files may be missing from those."""
        source = self.repository.path / self.repository.text("rev-parse", "--git-common-dir")
        with suppress(GitError):  # A partial clone fetches its files as they are read.
            if self.repository.text("config", "--get-regexp", "promisor"):
                git("-C", source, "archive", "--format=tar", f"--output={os.devnull}", self.hash)
        # Not `git clone --shared`, which takes only the local branches of a shallow repository.
        hashing = self.repository.text("rev-parse", "--show-object-format")
        git("init", "--template=", f"--object-format={hashing}", "--", destination)
        (destination / ".git/objects/info/alternates").write_bytes(os.fsencode(source / "objects"))
        if (source / "shallow").exists():
            copy(source / "shallow", destination / ".git")
        tags = git(
            "-C", self.repository.path, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"
        )
        (destination / ".git/packed-refs").write_bytes(tags)
        clone = Repository(destination)
        clone.text("remote", "add", "origin", str(source))
        clone.text("update-ref", "--no-deref", "HEAD", self.hash)
        clone.text("read-tree", self.hash)
        with suppress(GitError):
            clone.text("checkout-index", "--all")
        if missing := clone.text("ls-files", "--deleted", "--", "*.py", "*.toml", "*.cfg"):
            raise BuildError(
                f"The clone lacks {missing.splitlines()[0]} of commit {self.short}. Clone it in full."
            )

    def extract_jax(self, destination: Path) -> None:
        """Only the jax folder, so that a partial clone fetches nothing else."""
        archive = git("-C", self.repository.path, "archive", "--format=tar", self.hash, "jax")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(destination)
