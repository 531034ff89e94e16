"""The modules that a program imports from outside its own files, read from its source. Nothing is run."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jaxperf.errors import JaxperfError
from jaxperf.probe.forms import form_named, syntax
from jaxperf.probe.programs import package_root

_MOST_FILES = 1000


def _statements(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the dots and the name of each import. In `from a import b`, b may be a module too."""
    with suppress(JaxperfError, OSError):  # Whoever runs the file says what is wrong with it.
        for node in ast.walk((form_named("notebook").read(file) or syntax.read_python(file)).tree):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (filter(None, (node.module, alias.name.strip("*"))) for alias in node.names)
                yield from ((node.level, ".".join(parts)) for parts in names)


def _files_of(name: str, home: Path) -> list[Path]:
    parts = name.split(".")
    places = (home.joinpath(*parts[: count + 1]) for count in range(len(parts)))
    files = (file for place in places for file in (Path(f"{place}.py"), place / "__init__.py"))
    return list(filter(Path.is_file, files))


def imported_by(program: Path) -> tuple[str, ...]:
    """`program` is a file or a folder of files."""
    files = sorted(program.rglob("[!.]*.py"))[:_MOST_FILES] if program.is_dir() else [program]
    homes = dict.fromkeys(home for file in files for home in (file.parent, package_root(file)))
    seen, modules = set(files), set[str]()
    for file in files:
        for dots, name in _statements(file):
            own = [
                one
                for home in (file.parents[dots - 1 : dots] if dots else homes)
                for one in _files_of(name, home)
            ]
            if not (own or dots or name.partition(".")[0] in sys.stdlib_module_names):
                modules.add(name)
            files += [one for one in dict.fromkeys(own) if one not in seen and len(seen) < _MOST_FILES]
            seen.update(own)
    return tuple(sorted(modules))
