"""Finds the files of a suite, and the form of each. Nothing is run."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms import COMPILED, MODULES, form_named, syntax
from jaxperf.probe.forms.form import Claim, Form, Source, stem_of
from jaxperf.probe.forms.program import ProgramForm
from jaxperf.probe.programs import package_root
from jaxperf.probe.protocol import Address, Row
from jaxperf.project import builtin_folder, read_config
from jaxperf.redact import public

MAX_FILES = 1000


@dataclass(frozen=True)
class SuiteFile:
    """One file of a suite, in one form."""

    address: Address
    source: Source | None
    """None for a module that only the measured environment has."""
    rows: list[Row] | None
    """None where only a worker can list them."""

    @property
    def form(self) -> Form:
        return form_named(self.address["form"])

    @property
    def written_as(self) -> Form:
        return form_named(self.address.get("written_as", self.address["form"]))

    def to_compile(self) -> "SuiteFile":
        if "written_as" in self.address:
            return self
        # A program's rows are found by running it, and its whole run holds them all.
        rows = None if isinstance(self.form, ProgramForm) else self.rows
        address = self.address | {"form": COMPILED, "written_as": self.address["form"], "written_rows": rows}
        return replace(self, address=address, rows=None)


@dataclass(frozen=True)
class Rival:
    """A program that one side runs in place of the suite's own file."""

    root: Path
    entry: SuiteFile
    folder: str
    """Tells its root from those of the other rivals."""


@dataclass(frozen=True)
class Suite:
    root: Path
    entries: tuple[SuiteFile, ...] = ()
    timeout: float | None = None
    broken: dict[str, str] = field(default_factory=dict)
    """Files of a folder that cannot be read, with the cause."""
    others: tuple[SuiteFile, ...] = ()
    """Other plausible readings of a single file."""
    rivals: dict[str, Rival] = field(default_factory=dict)
    """By the `program` of a spec."""

    @property
    def files(self) -> tuple[SuiteFile, ...]:
        """Those that any side runs."""
        return (*self.entries, *(rival.entry for rival in self.rivals.values()))

    @property
    def is_builtin(self) -> bool:
        return self.root == builtin_folder()

    @cached_property
    def may_import_jax(self) -> bool:
        """False if its files import only the standard library."""
        nodes = [node for entry in self.files if entry.source for node in ast.walk(entry.source.tree)]
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [
            "." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)
        ]
        return not nodes or any(name.partition(".")[0] not in sys.stdlib_module_names for name in names)

    @property
    def tools(self) -> list[str]:
        return sorted(
            {tool for entry in (*self.files, *self.others) for tool in entry.written_as.tools(entry.source)}
        )

    def to_compile(self) -> "Suite":
        """Return the suite whose rows say what this one's jitted functions compile to."""
        rivals = {name: replace(one, entry=one.entry.to_compile()) for name, one in self.rivals.items()}
        return replace(
            self, entries=tuple(one.to_compile() for one in self.entries), others=(), rivals=rivals
        )

    def moved_to(self, root: Path) -> "Suite":
        """The same suite, with a copy of its files in another folder."""

        def moved(entry: SuiteFile) -> SuiteFile:
            return replace(
                entry, source=entry.source and replace(entry.source, path=root / entry.address["file"])
            )

        return replace(
            self, root=root, entries=tuple(map(moved, self.entries)), others=tuple(map(moved, self.others))
        )

    def remarks(self) -> list[str]:
        """Lines that say how the suite was read, for the user to check."""
        if self.is_builtin:
            return []
        titles = [entry.written_as.title for entry in self.entries]
        if len(titles) == 1:
            address = self.entries[0].address
            name = " and ".join(self.rivals) or address["file"] or address["module"]
            others = " or ".join(
                f"{entry.form.title} (--form {entry.address['form']})" for entry in self.others
            )
            reading = f"Reading {name} as {titles[0]}" + (
                f". It could also be {others}." if others else " (--form overrides this)"
            )
        else:
            counts = (f"{titles.count(title)} as {title}" for title in dict.fromkeys(titles))
            reading = f"Reading {len(titles)} files of {self.root.name}: {', '.join(counts)}"
        return [reading, *(line for e in self.entries if e.source for line in e.written_as.remarks(e.source))]


def _forms() -> dict[str, Form]:
    return {name: form_named(name) for name in MODULES}


def _read(path: Path) -> Source:
    return next(filter(None, (form.read(path) for form in _forms().values())), None) or syntax.read_python(
        path
    )


def _entry(root: Path, source: Source, form: str, extra: Address | None = None) -> SuiteFile:
    address: Address = {"form": form, "file": source.path.relative_to(root).as_posix()}
    address = extra | address if extra else address
    if source.content is not None:
        address["content"] = source.content
    elif any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(source.tree)):
        # A folder without __init__.py is a package too, if the file says so by its imports.
        top = package_root(source.path.parent)
        address.setdefault("module", ".".join(source.path.relative_to(top).with_suffix("").parts))
    return SuiteFile(address, source, form_named(form).rows(address, source))


def _files_under(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The files in a folder at any depth, except hidden ones and virtual environments."""
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(f for f in folders if f[0] != "." and not Path(parent, f, "pyvenv.cfg").exists())
        yield from (
            Path(parent, name) for name in sorted(files) if name.endswith(suffixes) and name[0] != "."
        )


def _folder_suite(root: Path, only: str | None) -> Suite:
    if benchmark_dir := read_config(root, any_project=True).get("benchmark_dir", ""):
        root = (root / str(benchmark_dir)).resolve()
    elif (root / "benchmarks/__init__.py").exists() and not (root / "__init__.py").exists():
        root = root / "benchmarks"
    forms = {name: form for name, form in _forms().items() if only in (None, name)}
    claims: list[tuple[Claim, str, Source]] = []
    broken = {}
    suffixes = tuple(suffix for form in _forms().values() for suffix in form.suffixes)
    for count, path in enumerate(_files_under(root, suffixes)):
        if count == MAX_FILES:
            raise JaxperfError(
                f"{root} has over {MAX_FILES} Python files. Name the folder of the benchmarks alone."
            )
        try:
            source = _read(path)
        except JaxperfError as error:  # It gets a row of its own, and the rest go on.
            broken[stem_of({"form": "", "file": str(path.relative_to(root))})] = public(str(error))
            continue
        found = ((form.claim_in_folder(source), name) for name, form in forms.items())
        # A file that is surely of some form, even of a last resort, is no other form's helper.
        claim, name = max(
            found, key=lambda pair: (pair[0] == Claim.LIKELY, pair[0] == Claim.LAST_RESORT, pair[0])
        )
        claims.append((claim, name, source))
    likely = {name for claim, name, _ in claims if claim == Claim.LIKELY}
    chosen = [c for c in claims if c[0] == Claim.LIKELY or (c[0] == Claim.PLAUSIBLE and c[1] in likely)]
    for fallback in (Claim.LAST_RESORT, Claim.PLAUSIBLE):
        chosen = chosen or [c for c in claims if c[0] == fallback]
    if not chosen and not broken:
        sought = "; ".join(form.looks_for for form in forms.values() if form.looks_for)
        raise JaxperfError(
            f"{root} holds no benchmarks. jaxperf looked for: {sought}. To time a script, name its file."
        )
    return Suite(root, tuple(_entry(root, source, name) for _, name, source in chosen), broken=broken)


def _file_suite(path: Path, chosen: str | None, extra: Address) -> Suite:
    source = _read(path)
    if not source.tree.body:
        raise JaxperfError(f"{path} holds no code. Check the path after --suite.")
    forms = {
        name: form for name, form in _forms().items() if form.takes_arguments or not extra.get("arguments")
    }
    claims = {name: form.claim(source) for name, form in forms.items()}
    own_readers = [
        name for name, form in _forms().items() if source.content is not None and form.claim(source)
    ]
    if own_readers and (chosen or own_readers[0]) not in forms.keys() & own_readers[:1]:
        raise JaxperfError(
            f"{path.name} runs only as {form_named(own_readers[0]).title}. Leave out --form and any arguments."
        )
    name = chosen or max(claims, key=claims.__getitem__)
    # Any file can run as a script, so that reading is worth a word only if it is the one chosen.
    others = [other for other, claim in claims.items() if claim and other != name and forms[other].looks_for]
    if chosen or own_readers:
        others = []
    entries = (_entry(path.parent, source, form, extra) for form in (name, *others))
    return Suite(path.parent, (next(entries),), others=tuple(entries))


def _module_file(name: str) -> tuple[Path, str] | None:
    """The file that `python -m` would run from the working folder or its src folder, and its full name."""
    for root in (Path.cwd(), Path.cwd() / "src"):
        place = root.joinpath(*name.split("."))
        for path, dotted in ((place.with_suffix(".py"), name), (place / "__main__.py", f"{name}.__main__")):
            if path.is_file():
                return path, dotted
    return None


def _split_part(location: str) -> tuple[Path, str | None, str | None]:
    """The path, and for `file.py:function` and the like, the form and the part."""
    for name, form in _forms().items():
        if form.part_mark and not Path(location).expanduser().exists():
            file, mark, part = (
                location.partition(form.part_mark)
                if len(form.part_mark) > 1
                else location.rpartition(form.part_mark)
            )
            if mark and file and part:
                return Path(file).expanduser(), name, part
    return Path(location).expanduser(), None, None


def open_suite(
    location: str | Path | None,
    arguments: Sequence[str] = (),
    form: str | None = None,
    timeout: float | None = None,
    loop: str | None = None,
) -> Suite:
    """The built-in suite, a folder, a file, a part of a file, or a module's dotted name."""
    if form and form not in MODULES:
        raise JaxperfError(f"There is no form {form!r}. Choose from: {', '.join(MODULES)}.")
    path, part_form, part = _split_part(str(location or builtin_folder()))
    form = part_form or form
    if arguments and (path.is_dir() or (form and not form_named(form).takes_arguments)):
        raise JaxperfError(
            "Arguments after -- go to a plain script. Name one with --suite, or leave them out."
        )
    extra: Address = {"form": "", "file": "", "arguments": list(arguments)}
    if loop:
        extra["loop"] = f"{path.name}:{loop}" if loop.isdigit() else loop.removeprefix("./")
    if part:
        extra["part"] = part
    suffixes = {suffix for known in _forms().values() for suffix in known.suffixes}
    if (
        not path.exists()
        and path.suffix not in suffixes
        and re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*", str(path))
    ):
        if found := _module_file(str(path)):
            path, extra["module"] = found
        elif path.suffix:  # It may be in a package that --with installs.
            extra |= {"form": form or "script", "file": "", "module": str(path)}
            return Suite(
                Path.cwd(), (SuiteFile(extra, None, form_named(extra["form"]).rows(extra, None)),), timeout
            )
    if not path.exists():
        raise JaxperfError(f"There is no file or folder at {path}. Check the path after --suite.")
    path = path.resolve()
    suite = _folder_suite(path, form) if path.is_dir() else _file_suite(path, form, extra)
    if loop and (path.is_dir() or not isinstance(suite.entries[0].form, ProgramForm)):
        raise JaxperfError(
            "--loop is for a plain script or a notebook. Name one with --suite, or add --form script."
        )
    return replace(suite, timeout=timeout)
