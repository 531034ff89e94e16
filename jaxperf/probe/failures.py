"""Puts an exception from the user's code into words: once fit to be stored, and once with its message."""

import ast
import glob
import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress

from jaxperf.probe import identity, view
from jaxperf.probe.case import Failed, Skipped
from jaxperf.probe.distributions import DISTRIBUTIONS
from jaxperf.probe.forms import syntax
from jaxperf.probe.identity import WrongTarget
from jaxperf.probe.protocol import VIEW, Reply

_MOST_FRAMES, _DEEPEST_FOLDER = 8, 4
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _own_frames(error: BaseException, root: str) -> list[traceback.FrameSummary]:
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(root + os.sep)
        and "site-packages" not in frame.filename
        and not frame.filename.startswith(_OURS)
    ]


def _place(error: BaseException, root: str) -> str:
    """Return the deepest line of the user's own that the error passed through."""
    own = _own_frames(error, root)
    return f" ({os.path.relpath(own[-1].filename, root)}, line {own[-1].lineno})" if own else ""


def _frames(error: BaseException, root: str) -> str:
    lines = (
        f"\n  {os.path.relpath(frame.filename, root)}:{frame.lineno}  {frame.line}"
        for frame in _own_frames(error, root)[-_MOST_FRAMES:]
    )
    return "".join(lines)


def _folder_with(module: str, root: str) -> str | None:
    """Return the folder of the user's project from which the module could be imported."""
    homes = dict.fromkeys([os.getcwd(), root])
    found = (
        os.path.relpath(os.path.dirname(path))
        for depth in range(_DEEPEST_FOLDER)
        for home in homes
        for name in (f"{module}.py", module)
        for path in sorted(glob.glob(os.path.join(glob.escape(home), *"*" * depth, name)))
        if path.endswith(".py") or glob.glob(f"{glob.escape(path)}/*.py")
    )
    return next(found, None)


def _also_missing(error: BaseException, root: str) -> Iterator[str]:
    """Yield the packages that the files on the way to the error import in any case, and that are not there."""
    for file in dict.fromkeys(frame.filename for frame in _own_frames(error, root)):
        with suppress(SyntaxError, ValueError):
            body = syntax.parse("".join(linecache.getlines(file))).body
            imports: list[ast.stmt] = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
            names = sorted(syntax.imported_packages(ast.Module(imports, [])) - sys.modules.keys())
            yield from (
                name for name in names if not (importlib.util.find_spec(name) or _folder_with(name, root))
            )


def _advice(error: BaseException, root: str) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("jax."):
        package = error.name.partition(".")[0]
        if folder := _folder_with(package, root):
            hint = f". {package} lies in your project. If it is not found, add --env PYTHONPATH={folder}"
            return hint if package == error.name else ""
        missing = list(dict.fromkeys([package, *_also_missing(error, root)]))
        options = " ".join(f"--with {DISTRIBUTIONS.get(name, name)}" for name in missing)
        cure = f"add {options}" if identity.is_ours() else "use an environment that has what is missing"
        return f". If {' and '.join(missing)} {'are packages' if missing[1:] else 'is a package'}, {cure}"
    return ""


def _denial(error: BaseException) -> tuple[str, str]:
    """If the view's guard seems to be behind the error, say so: once fit to be stored, and once with the path."""
    general = ". jaxperf denies writes outside its private view, unless --writable PATH allows them"
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    for cause in causes if VIEW in os.environ else ():
        if (in_text := view.paths_refused_in(_message(cause))) is not None:
            named = [getattr(cause, name, None) for name in ("filename2", "filename")]
            paths = [
                os.fsdecode(name) for name in named if isinstance(name, str | bytes | os.PathLike)
            ] or in_text
            if denied := next(filter(view.denies, map(os.path.realpath, paths)), None):
                return general, f". {view.denial(denied)}"
            return ("", "") if paths else (general, general)
    return "", ""


def _message(error: BaseException) -> str:
    return " ".join(str(error).split())[:400]


def describe(error: BaseException, root: str) -> Failed:
    if isinstance(error, Failed):
        return error
    if isinstance(error, WrongTarget):
        return Failed(str(error))
    rest = _place(error, root) + _advice(error, root)
    if isinstance(error, SystemExit):
        code = error.code if isinstance(error.code, int | None) else "..."
        return Failed(f"it called sys.exit({code}){rest}", f"it called sys.exit({_message(error)}){rest}")
    denial, denial_in_full = _denial(error)
    return Failed(
        f"{type(error).__name__}{rest}{denial}",
        f"{type(error).__name__}: {_message(error)}{rest}{denial_in_full}{_frames(error, root)}",
    )


def asked_to_skip(reason: str, place: str = "") -> Skipped:
    return Skipped(f"it asked to be skipped{place}", reason)


def as_reply(error: BaseException, root: str) -> Reply:
    # By name: asv, pytest and unittest each have their own, and none of them may be imported here.
    if type(error).__name__ in ("Skipped", "SkipNotImplemented", "SkipTest"):
        skip = error if isinstance(error, Skipped) else asked_to_skip(_message(error), _place(error, root))
        return {"skipped": str(skip), "in_full": skip.in_full}
    failure = describe(error, root)
    return {"failed": str(failure), "in_full": failure.in_full}
