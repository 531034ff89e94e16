"""Removes credentials, addresses and local paths from text that is stored or published."""

import re
from pathlib import Path

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://[^\s'\"<>)]+", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_FOLDERS = re.compile(r"(?<![\w.)\]/<>])/(?:[^/\s'\":,()]+/)+")


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***@", text)


def without_own_folders(text: str) -> str:
    for folder in (Path.cwd(), Path.home()):
        if folder != folder.parent:
            text = text.replace(f"{folder}/", "/local/")
    return text


def public(text: str) -> str:
    """The text without addresses, and with paths cut down to their last part."""
    # A folder name with a space in it would slip past the pattern.
    return _FOLDERS.sub("", without_own_folders(_ADDRESS.sub("<address>", text)))
