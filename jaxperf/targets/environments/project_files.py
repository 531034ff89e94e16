"""The files of a project's folder from which its package may be made."""

import os
from collections.abc import Iterator
from pathlib import Path

_NOT_SOURCE = ("__pycache__", "build", "dist", "node_modules", "jaxperf-explain")


def _may_hold_sources(folder: Path, project: Path) -> bool:
    is_tooling = folder.name.startswith(".") or folder.name.endswith((".egg-info", "__pycache__"))
    is_output = folder.name in _NOT_SOURCE and folder.parent == project
    if is_tooling or is_output or (folder / "pyvenv.cfg").exists():
        return False
    if not folder.is_symlink():
        return True
    # Outside a package, a link mostly leads to a data set, which may be huge.
    is_packaged = any((place / "__init__.py").exists() for place in (folder, folder.parent))
    return is_packaged and not any(place.resolve() == folder.resolve() for place in folder.parents)


def source_files(folder: Path, endings: tuple[str, ...] = ("",)) -> Iterator[tuple[str, int, int]]:
    """Yield each file whose name has one of these endings: its path, its size and the time of its last change."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if _may_hold_sources(Path(parent, name), folder))
        paths = (Path(parent, name) for name in sorted(files) if name.endswith(endings))
        for path in filter(Path.exists, paths):
            yield str(path), path.stat().st_size, path.stat().st_mtime_ns
