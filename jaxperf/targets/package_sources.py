"""Follows a project's word on where its packages come from: a folder, a repository, an address or an index.

A wheel asks for such a package by its name alone, and on the public index that name may be a stranger's.
"""

import os
import tomllib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxperf.targets.environments.local_packages import is_jax_itself
from jaxperf.targets.requirement_files import RequirementsFile

MANIFEST = "pyproject.toml"
ONLY_LOCAL = "==0+local"
"""A constraint that no index can meet. It gives way where the local package itself is installed."""
_PLACES = {"path", "workspace", "git", "url", "index", "source"}
Table = dict[str, Any]


def read_toml(path: Path) -> Table:
    return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}


def _tool(document: Table, name: str) -> Table:
    return dict(document.get("tool", {}).get(name, {}))


def _members(root: Path) -> dict[str, Path]:
    """Return the folder of each project in the uv workspace at this folder, by name."""
    workspace = _tool(read_toml(root / MANIFEST), "uv").get("workspace")
    if workspace is None:
        return {}
    folders = (root, *(folder for pattern in workspace.get("members", ()) for folder in root.glob(pattern)))
    names = ((read_toml(folder / MANIFEST).get("project", {}).get("name", ""), folder) for folder in folders)
    return {canonicalize_name(name): folder for name, folder in names if name}


def git_address(entry: Table, address: str, revision: str | None) -> str:
    inner = f"#subdirectory={entry['subdirectory']}" if entry.get("subdirectory") else ""
    # git's short form, user@host:path, is no URL.
    address = address.removeprefix("git+") if "://" in address else f"ssh://{address.replace(':', '/', 1)}"
    return f"git+{address}@{revision or 'HEAD'}{inner}"


class Sources:
    """What the project in a folder says in uv's `sources` and `index` tables, or in Poetry's like of them."""

    def __init__(self, folder: Path) -> None:
        root = next((above for above in folder.parents if folder in _members(above).values()), folder)
        self._members = _members(root)
        self._entries: dict[str, list[Table]] = {}
        self._indexes: list[Table] = []
        for home in dict.fromkeys((root, folder)):
            of_uv, poetry = (_tool(read_toml(home / MANIFEST), name) for name in ("uv", "poetry"))
            self._indexes += [*of_uv.get("index", ()), *poetry.get("source", ())]
            tables = (part.get("dependencies", {}) for part in (*poetry.get("group", {}).values(), poetry))
            for name, given in (
                item for table in (*tables, of_uv.get("sources", {})) for item in table.items()
            ):
                entries = (
                    one for one in (given if isinstance(given, list) else [given]) if isinstance(one, dict)
                )
                if placed := [one | {"home": home} for one in entries if one.keys() & _PLACES]:
                    self._entries[canonicalize_name(name)] = placed

    def _entry(self, name: str, group: str) -> Table | None:
        """Return the one that holds on this machine, and for this group if any does."""
        entries = self._entries.get(name, ())
        fitting = [one for one in entries if "marker" not in one or Marker(one["marker"]).evaluate()]
        own = (one for one in fitting if one.get("extra", one.get("group", group)) == group)
        return next(own, next(iter(fitting), None))

    def _folder(self, name: str, entry: Table) -> str | None:
        if "path" in entry:
            return os.path.normpath(Path(entry["home"], entry["path"]))
        if entry.get("workspace") and name not in self._members:
            raise ValueError(f"its workspace has no member named {name}")
        return str(self._members[name]) if entry.get("workspace") else None

    @staticmethod
    def _address(entry: Table) -> str | None:
        if "git" in entry:
            return git_address(
                entry, entry["git"], entry.get("rev") or entry.get("tag") or entry.get("branch")
            )
        return entry.get("url")

    def _index_variables(self, named: Container[str]) -> dict[str, str]:
        """An index that is kept for some packages counts only if one of those is wanted."""
        usable = (
            index
            for index in self._indexes
            if "url" in index
            and (
                index.get("name") in named
                or not (index.get("explicit") or index.get("priority") == "explicit")
            )
        )
        places = (f"{index['name']}={index['url']}" if "name" in index else index["url"] for index in usable)
        return {"UV_INDEX": joined} if (joined := " ".join(places)) else {}

    def _guards(self) -> Iterator[str]:
        """Another package may ask for one of these, so none is left to the public index."""
        for name in (name for name in self._entries if not is_jax_itself(name)):
            if (entry := self._entry(name, "")) and self._folder(name, entry):
                yield name + ONLY_LOCAL
            elif entry and (address := self._address(entry)):
                yield f"{name} @ {address}"

    def applied(self, lines: Iterable[str], group: str = "") -> RequirementsFile:
        """Return these requirements, each with its source."""
        listed, indexes = RequirementsFile(constraints=list(self._guards())), []
        for line in lines:
            try:
                wish = Requirement(line)
            except InvalidRequirement:
                listed.requirements.append(line)
                continue
            entry = self._entry(name := canonicalize_name(wish.name), group) or {}
            features = f"[{','.join(sorted(wish.extras))}]" if wish.extras else ""
            folder, address = self._folder(name, entry), self._address(entry)
            if folder and is_jax_itself(name):
                line = name + ONLY_LOCAL
            elif folder:
                line = folder + features
            elif address:
                line = f"{name}{features} @ {address}" + (f" ; {wish.marker}" if wish.marker else "")
            listed.requirements.append(line)
            indexes.append(entry.get("index") or entry.get("source"))
        listed.index_variables = self._index_variables(list(filter(None, indexes)))
        return listed


def with_their_sources(listed: RequirementsFile, with_jax: bool = True) -> RequirementsFile:
    """Add what the local projects among these take from elsewhere than the public index, and their wishes for JAX."""
    whole = RequirementsFile()
    whole.extend(listed)
    for line in whole.requirements:  # It grows as it is read.
        location, _, features = line.partition("[")
        if not os.path.isabs(location) or not (document := read_toml(Path(location, MANIFEST))):
            continue
        project, poetry = document.get("project", {}), _tool(document, "poetry").get("dependencies", {})
        optional = project.get("optional-dependencies", {})
        needs = [
            *(project.get("dependencies") or (name for name in poetry if name != "python")),
            *(need for name in features.rstrip("]").split(",") for need in optional.get(name.strip(), ())),
        ]
        found = Sources(Path(location)).applied(needs)
        moved = (line for line in found.requirements if line not in needs)
        of_jax = [need for need in needs if with_jax and is_jax_itself(Requirement(need).name)]
        new = [line for line in dict.fromkeys(moved) if line not in whole.requirements]
        whole.extend(RequirementsFile(new, [*found.constraints, *of_jax], found.index_variables))
    return whole
