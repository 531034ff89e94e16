"""Which of a revision's files say what its benchmarks run on, and which JAX that is."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxperf.errors import BuildError, JaxperfError
from jaxperf.files import digest
from jaxperf.project import ASV_CONFIGS
from jaxperf.targets.package_sources import with_their_sources
from jaxperf.targets.revisions.asv_matrix import CONDA_TOOLS, own_config
from jaxperf.targets.revisions.locks import PYTHONS, holds_on
from jaxperf.targets.revisions.pin_files import (
    LISTS,
    LOCKS,
    MANIFESTS,
    PinSource,
    for_benchmarks,
    is_pin_file,
    read_pin_file,
)
from jaxperf.targets.revisions.tree import Tree, submodules_in
from jaxperf.targets.spec import Released, Revision
from jaxperf.targets.versions.catalogue import catalogue

NAME_IT = "Name the file that your benchmarks run on, with -r FILE or as `requirements` in jaxperf.toml."
# The files and groups of other parts of a project.
_UNRELATED = re.compile(r"(^|[/_.\[-])(docs?|examples?|lint\w*|tutorials?)([/_.\]-]|$)", re.IGNORECASE)
_known: dict[str, list[PinSource]] = {}


def _from_the_top(source: PinSource, clone: Path, top: Path) -> PinSource:
    """A project in the repository becomes ./PATH. Any other, and a folder of wheels, are those on disk."""
    listed, scratch = source.listed, str(clone).removesuffix(str(top))
    lines: list[str] = []
    beside: list[str] = []
    for line in listed.requirements:
        if (place := Path(line.partition("[")[0])).is_relative_to(clone) and place.exists():
            lines.append(f".{line.removeprefix(str(clone))}")
        else:
            (beside if line.startswith(scratch) else lines).append(line.removeprefix(scratch))
    listed = with_their_sources(replace(listed, requirements=beside))
    lines += listed.requirements
    places = {name: value.replace(str(clone), str(top)) for name, value in listed.index_variables.items()}
    return replace(source, listed=replace(listed, requirements=lines, index_variables=places))


def _may_list_conda_packages(tree: Tree, path: str) -> bool:
    if PurePosixPath(path).name in ASV_CONFIGS:
        return any(tool.encode() in (tree.read(path) or b"") for tool in CONDA_TOOLS)
    return path.endswith((".yml", ".yaml"))


def sources_of(tree: Tree, paths: Iterable[str]) -> list[PinSource]:
    """Read these files. Most commits leave them, and what they may include, as they were."""
    paths = sorted(paths)
    files = tree.files()
    endings = [".txt", ".in"]
    if any(_may_list_conda_packages(tree, path) for path in paths):
        endings.append(".py")  # The code's imports decide which of conda's packages are installed.
    states = {p: s for p, s in files.items() if is_pin_file(p) or p in paths or p.endswith(tuple(endings))}
    if paths and (key := digest([str(tree.top), paths, states, submodules_in(files)])) not in _known:
        with tree.checked_out(states) as clone:
            read = (source for path in paths for source in read_pin_file(clone, path))
            _known[key] = [_from_the_top(source, clone, tree.top) for source in read]
    return _known[key] if paths else []


def folder_of(path: str) -> PurePosixPath:
    """Return the folder that a file speaks for."""
    folder = PurePosixPath(path).parent
    return folder.parent if folder.name == "requirements" else folder


def _first(paths: Sequence[str], folder: PurePosixPath, patterns: Iterable[str]) -> list[str]:
    beside = [
        path
        for path in paths
        if PurePosixPath(path).parent == folder and not _UNRELATED.search(PurePosixPath(path).name)
    ]
    return [path for pattern in patterns for path in beside if PurePosixPath(path).match(pattern)][:1]


def project_folder(paths: Iterable[str], folders: Sequence[PurePosixPath]) -> PurePosixPath | None:
    """Return the nearest of the folders that has a manifest."""
    listed = list(filter(is_pin_file, paths))
    return next((folder for folder in folders if _first(listed, folder, MANIFESTS)), None)


def wishes_for_jax(sources: Iterable[PinSource], python: str | None = None) -> list[Requirement]:
    return [
        wish
        for source in sources
        for wish in source.wishes()
        if wish.name.lower() in ("jax", "jaxlib") and (not python or holds_on(wish.marker, python))
    ]


def _holds_jax_back(sources: Iterable[PinSource]) -> bool:
    clauses = (clause for wish in wishes_for_jax(sources) for clause in wish.specifier)
    return any(clause.operator in ("==", "===", "~=", "<", "<=") for clause in clauses)


def _asv_config(tree: Tree, paths: Sequence[str], folders: Sequence[PurePosixPath]) -> list[str]:
    """Return the asv.conf.json whose benchmarks these are, if there is one."""
    for path in (PurePosixPath(path) for path in paths if PurePosixPath(path).name in ASV_CONFIGS):
        with suppress(ValueError, TypeError):  # asv itself could not use it.
            if config := own_config(tree.read(str(path)) or b""):
                home = os.path.normpath(path.parent / config.get("benchmark_dir", "benchmarks"))
                if PurePosixPath(home) in folders or path.parent == folders[0]:
                    return [str(path)]
    return []


def _usual(tree: Tree, folders: Sequence[PurePosixPath]) -> list[PinSource]:
    """Return what the files of the usual names say, from the benchmarks' folder up to the first lock."""
    paths = list(filter(is_pin_file, tree.files()))
    project, chosen = project_folder(paths, folders), [*sources_of(tree, _asv_config(tree, paths, folders))]
    for folder in folders:
        lock = _first(paths, folder, LOCKS)
        found = sources_of(tree, lock or _first(paths, folder, LISTS))
        is_complete = lock and any(source.listed.requirements for source in found)
        manifest = _first(paths, folder, MANIFESTS) if folder == project and not is_complete else []
        found = [*found, *sources_of(tree, manifest)]
        wanted = for_benchmarks({source.group: source.listed for source in found})
        chosen += [source for source in found if source.group in ("", *wanted)]
        if lock:
            break
    return chosen


def _others(tree: Tree, paths: Iterable[str]) -> list[PinSource]:
    related = (path for path in paths if is_pin_file(path) and not _UNRELATED.search(path))
    return [source for source in sources_of(tree, related) if not _UNRELATED.search(source.name)]


def chosen_sources(tree: Tree, folders: Sequence[PurePosixPath], named: Sequence[str]) -> list[PinSource]:
    """Return the files that the user named, if this revision has them, and otherwise those that projects use.

    `folders` lead from the benchmarks up to the top. A name may end in [GROUP].
    """
    files = tree.files()
    parts = [
        (path, group.rstrip("]"))
        for path, _, group in (name.partition("[") for name in named)
        if path in files
    ]
    if parts:
        chosen = [
            one for path, group in parts for one in sources_of(tree, [path]) if one.group in ("", group)
        ]
        if missing := {f"{path}[{group}]" for path, group in parts if group} - {one.name for one in chosen}:
            raise BuildError(f"{tree.name} has no {min(missing)}. Check the name of the group.")
    else:
        chosen = _usual(tree, folders)
    if not parts and not _holds_jax_back(chosen):
        near = _others(tree, (path for path in files if folder_of(path) in folders))
        pinning = [source for source in near if _holds_jax_back([source])]
        pinning = [source for source in pinning if not source.group] or pinning
        if len({str(sorted(str(wish.specifier) for wish in wishes_for_jax([one]))) for one in pinning}) > 1:
            raise BuildError(f"{' and '.join(one.name for one in pinning)} pin jax differently. {NAME_IT}")
        unread = (
            one for one in near if one.problem and not chosen and b"jax" in (tree.read(one.path) or b"")
        )
        chosen += [*unread, *pinning[:1]]
    if problem := next((source.problem for source in chosen if source.problem), None):
        raise BuildError(f"In {tree.name}, {problem}\nMend it. Or: {NAME_IT}")
    return chosen


def jax_of(
    sources: Sequence[PinSource], python: str, dates: Sequence[str], must_run: bool = False
) -> Released:
    """Return the release that fits. For a range that is the newest at the first of the dates that has one.

    With `must_run`, a range passes over the releases that have no build for this Python.
    """
    owners = " and ".join(dict.fromkeys(one.name for one in sources if wishes_for_jax([one], python)))
    wanted: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for wish in wishes_for_jax(sources, python):
        if wish.url:
            raise BuildError(f"{owners} takes {wish.name} from an address. Choose a release with --jax.")
        wanted[wish.name.lower()] &= wish.specifier
    exact = {
        name: c.version
        for name in wanted
        for c in wanted[name]
        if c.operator == "==" and "*" not in c.version
    }
    if "jax" not in exact or not any(r.version in wanted["jax"] for r in catalogue().releases):
        catalogue().refresh()
    fitting = [release for release in catalogue().releases if release.version in wanted["jax"]]
    if not fitting:
        raise BuildError(
            f"{owners} asks for jax{wanted['jax']}, which no release in `jaxperf versions` fits. "
            f"Choose one with --jax. Or: {NAME_IT}"
        )
    fitting = [release for release in fitting if release.jaxlib in wanted["jaxlib"]] or fitting
    fitting = [release for release in fitting if must_run and python in release.pins] or fitting
    release = next((r for day in dates for r in reversed(fitting) if r.date <= day), fitting[0])
    jaxlibs = [
        *filter(None, [exact.get("jaxlib")]),
        *wanted["jaxlib"].filter(r.jaxlib for r in catalogue().releases),
    ]
    if release.jaxlib in wanted["jaxlib"] or not jaxlibs:
        return Released(release.version)
    return Released(release.version, Version(max(jaxlibs, key=Version)).base_version)


def releases_by_file(tree: Tree, paths: Sequence[str], changed: Container[str]) -> dict[tuple[str, str], str]:
    """Return the target that each file asks for under each Python. Only a changed file must be readable."""
    locked = {folder_of(path) for path in paths if _first([path], folder_of(path), LOCKS)}
    found = {}
    for source in sources_of(
        tree, (p for p in paths if not (p.endswith("pyproject.toml") and folder_of(p) in locked))
    ):
        with nullcontext() if source.path in changed else suppress(BuildError):
            if source.problem:
                raise BuildError(f"{source.problem}\nMend it, or name the files that pin jax.")
            for python in (one for one in PYTHONS if any(w.specifier for w in wishes_for_jax([source], one))):
                jax = jax_of([source], python, ["9999"])
                found[source.name, python] = jax.version + f",jaxlib=={jax.jaxlib}" * bool(jax.jaxlib)
    return found


def _bounds(source: PinSource) -> dict[str, set[SpecifierSet]]:
    found = defaultdict(set)
    for wish in source.wishes():
        found[canonicalize_name(wish.name)].add(wish.specifier)
    return dict(found.items())


def refuse_unseen_moves(revisions: Sequence[Revision], packages: Sequence[Mapping[str, str]]) -> None:
    """Raise an error if a pin moves between two revisions in a file that their environments do not follow.

    `packages` has each side's versions. Once the user has named the files that count, no others do.
    """
    if revisions[1].named or revisions[1].is_jax_given:
        return
    trees, folders = [one.tree for one in revisions], list(map(PurePosixPath, revisions[1].folders))
    used = list(dict.fromkeys(name for one in revisions for name in one.sources))
    moved = set(filter(is_pin_file, trees[0].differing(trees[1])))
    sides = [{one.name: one for one in _others(tree, moved & tree.files().keys())} for tree in trees]
    is_pinned = _holds_jax_back(
        one
        for one in sources_of(trees[1], {n.partition("[")[0] for n in used} & trees[1].files().keys())
        if one.name in used
    )
    for name in sorted(sides[1].keys() - set(used)):
        old, new = sides[0].get(name, PinSource(name)), sides[1][name]
        is_near = folder_of(new.path) in folders
        if is_pinned and not is_near:
            continue
        if new.problem and b"jax" in (trees[1].read(new.path) or b"").lower() and not is_pinned:
            raise JaxperfError(f"A file that has changed may pin jax, but {new.problem}\n{NAME_IT}")
        before, after = _bounds(old), _bounds(new)
        for package in sorted(after.keys() & before.keys() & packages[0].keys() & packages[1].keys()):
            versions = [side[package] for side in packages]
            pairs = zip(versions, (before[package], after[package]), strict=True)
            is_seen = all(any(one.contains(version, True) for one in bounds) for version, bounds in pairs)
            if before[package] != after[package] and not is_seen and (is_near or package.startswith("jax")):
                raise JaxperfError(
                    f"{name} moves the pin of {package}, but the sides would have {' and '.join(versions)}, as their "
                    f"packages come from {' and '.join(used) or 'no file'}. {NAME_IT}"
                )
