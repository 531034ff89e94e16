"""Removes credentials, addresses and local paths from text that is stored or published."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://[^\s'\"<>)]+", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_FOLDERS = re.compile(r"(?<![\w.)\]/<>])/(?:[^/\s'\":,()]+/)+")
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|KEY|AUTH", re.IGNORECASE)


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***@", text)


def public(text: str) -> str:
    """The text without addresses, and with paths cut down to their last part."""
    text = _ADDRESS.sub("<address>", text)
    # A folder name with a space in it would slip past the pattern.
    for folder in (Path.cwd(), Path.home()):
        if folder != folder.parent:
            text = text.replace(f"{folder}/", "/local/")
    return _FOLDERS.sub("", text)


def public_settings(settings: dict[str, str]) -> dict[str, str]:
    return {name: "***" if _SECRET_NAME.search(name) else public(value) for name, value in settings.items()}


@cache
def stand_in(value: str, shown: str) -> str:
    """What may enter a published key in place of a value. For a hidden value it is a hash that is slow to guess at."""
    if value == shown:
        return value
    return hashlib.pbkdf2_hmac("sha256", value.encode(errors="surrogateescape"), b"jaxperf", 200_000).hex()
