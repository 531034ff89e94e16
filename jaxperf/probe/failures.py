"""Puts an exception from the user's code into words."""

import os
import traceback

from jaxperf.probe.case import Failed
from jaxperf.probe.identity import WrongTarget
from jaxperf.probe.protocol import Reply

_DISTRIBUTIONS = {
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "yaml": "pyyaml",
    "cv2": "opencv-python",
    "absl": "absl-py",
}
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def describe(error: BaseException, root: str) -> str:
    """The error in one line, at the deepest place in the user's own code."""
    if isinstance(error, (Failed, WrongTarget)):
        return str(error)
    message = " ".join(str(error).split())[:400]
    exited = isinstance(error, SystemExit)
    text = f"it called sys.exit({message})" if exited else f"{type(error).__name__}: {message}"
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(root + os.sep)
        and "site-packages" not in frame.filename
        and not frame.filename.startswith(_OURS)
    ]
    if own:
        text += f" ({os.path.relpath(own[-1].filename, root)}, line {own[-1].lineno})"
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith("jax."):
        package = error.name.partition(".")[0]
        text += f". If it is a package, add --with {_DISTRIBUTIONS.get(package, package)}"
    return text


def as_reply(error: BaseException, root: str) -> Reply:
    # By name: asv, pytest and unittest each have their own, and none of them may be imported here.
    if type(error).__name__ in ("Skipped", "SkipNotImplemented", "SkipTest"):
        return {"skipped": str(error) or "it asked to be skipped"}
    return {"failed": describe(error, root)}
