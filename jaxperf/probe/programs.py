"""Runs a user's file as Python would: as the main program, or as an import."""

import importlib
import importlib.util
import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from jaxperf.probe.outline import marks
from jaxperf.probe.protocol import Address


def path_of(address: Address) -> Path:
    return Path(address["root"], address["file"])


def package_root(path: Path) -> Path:
    """The folder that holds the file's outermost package, or the file itself."""
    folder = path.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        folder = folder.parent
    return folder


def make_importable(name: str, file: Path, is_package: bool = False) -> None:
    """Let a spawned child import a module that we loaded by its path, as it must to unpickle its functions."""
    folder = tempfile.mkdtemp(dir=os.environ["JAXPERF_SCRATCH"])
    lines = [f"__path__, __package__ = [{str(file.parent)!a}], __name__"] * is_package
    if file.exists():
        lines += [f"__file__ = {str(file)!a}", "exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))"]
    Path(folder, f"{name}.py").write_text("\n".join(lines))
    sys.path.append(folder)


def _module_for(address: Address, name: str) -> ModuleType:
    """An empty module for the file, with the import path that it would have on the command line."""
    path, dotted = path_of(address), address.get("module")
    if dotted:
        sys.path.insert(0, str(path.parents[dotted.count(".")]))
        if package := dotted.rpartition(".")[0]:
            importlib.import_module(package)
    else:
        sys.path.insert(0, str(path.parent))
        sys.path.append(str(package_root(path)))  # For a file that imports its own package by name.
    sys.argv = [str(path), *address.get("arguments", [])]
    module = ModuleType(name)
    module.__file__ = str(path)
    if dotted:
        module.__spec__ = importlib.util.spec_from_file_location(dotted, path)
        module.__package__ = dotted.rpartition(".")[0]
    return module


def execute(
    address: Address,
    name: str,
    variables: dict[str, Any] | None = None,
    compiled: Callable[[bytes, str], CodeType] = marks.compiled,
) -> dict[str, Any]:
    """Run the file under this `__name__`. Its globals are returned, or put in `variables` even if it exits."""
    variables = {} if variables is None else variables
    if not address["file"]:
        sys.path.insert(0, os.getcwd())
        sys.argv = [address["module"], *address.get("arguments", [])]
        variables |= runpy.run_module(address["module"], run_name=name, alter_sys=True)
        return variables
    module = _module_for(address, name)
    # The worker is __main__ until now, and its globals must outlive that.
    sys.modules.setdefault("jaxperf_worker", sys.modules["__main__"])
    sys.modules[name] = module
    if name != "__main__":
        make_importable(name, path_of(address))
    try:
        exec(compiled(path_of(address).read_bytes(), str(path_of(address))), vars(module))
    finally:
        variables |= vars(module)
    return variables


def run_as_main(address: Address) -> dict[str, Any]:
    """Run the file as the main program. Leaving by `sys.exit(0)` is no failure."""
    variables: dict[str, Any] = {}
    try:
        execute(address, "__main__", variables)
    except SystemExit as stop:
        if stop.code:
            raise
    return variables
