"""Decides which variables, script arguments and source may be shown. Anything else could hold a secret."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from jaxperf.redact import public

HIDDEN = "***"
_SEAL = "-sealed"
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|KEY|AUTH", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"(TF_)?XLA_FLAGS|XLA_PYTHON_CLIENT_(ALLOCATOR|MEM_FRACTION)|\w+_NUM_THREADS|MALLOC_\w+_|KMP_AFFINITY"
    r"|OMP_(PLACES|PROC_BIND|SCHEDULE|WAIT_POLICY)|JAXPERF_OPTIONS|CUDA_VISIBLE_DEVICES|PYTHON(HASHSEED|MALLOC)"
    r"|GLIBC_TUNABLES|JAX_(PLATFORMS|PLATFORM_NAME|DEFAULT_(MATMUL_PRECISION|PRNG_IMPL)|TRANSFER_GUARD"
    r"|NUMPY_(RANK|DTYPE)_PROMOTION|TRACEBACK_FILTERING|(OPTIMIZATION|MEMORY_FITTING|LOGGING)_LEVEL)"
)
_SWITCHES = ("", "true", "false", "yes", "no", "on", "off")
_NUMBER = re.compile(r"-?([\d.]{1,12})(e[-+]?\d{1,2})?")
_OPTION = re.compile(r"(--[a-z][a-z0-9_.-]{0,40})(?:(=)(.*))?|(-[A-Za-z])(=?)(.*)", re.DOTALL)


def is_round_number(value: str) -> bool:
    """Sizes and rates are round, and a PIN or an account's number is not."""
    if not (number := _NUMBER.fullmatch(value)):
        return False
    return len(number[1].replace(".", "").strip("0")) <= 3 or (
        value.isdecimal() and int(value).bit_count() == 1
    )


def _may_show(name: str, value: str, allowed: Collection[str]) -> bool:
    if name in allowed or "all" in allowed:
        return True
    is_harmless = _HARMLESS_NAME.fullmatch(name) or value.lower() in _SWITCHES or is_round_number(value)
    return bool(is_harmless) and not _SECRET_NAME.search(name)


def may_show_source(is_builtin: bool, allowed: Collection[str]) -> bool:
    return is_builtin or "source" in allowed or "all" in allowed


def shown_settings(settings: Mapping[str, str], allowed: Collection[str] = ()) -> dict[str, str]:
    """The variables with their private values hidden. `allowed` holds the names given to --public."""
    cleaned = {name: public(value) for name, value in settings.items()}
    return {name: value if _may_show(name, value, allowed) else HIDDEN for name, value in cleaned.items()}


def _parts(words: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Each word of a command line as an option that it starts with, a value, and the name of that value."""
    name = ""
    for word in words:
        if found := _OPTION.fullmatch(word):
            option, equals, value = found.groups("")[:3] if found[1] else found.groups("")[3:]
            yield option + equals, value, option.lstrip("-")
            name = "" if value else option.lstrip("-")
        else:
            yield "", word, name


def shown_arguments(words: Iterable[str], allowed: Collection[str] = ()) -> list[str]:
    """A script's arguments with their private values hidden. The names of its options stay."""
    return [
        option + (value if not value or _may_show(name, value, allowed) else HIDDEN)
        for option, value, name in _parts(map(public, words))
    ]


def hidden_values(
    settings: Mapping[str, str], words: Sequence[str], allowed: Collection[str] = ()
) -> set[str]:
    named = [*settings.items(), *((name, value) for _, value, name in _parts(words))]
    return {value for name, value in named if value and not _may_show(name, public(value), allowed)} - {
        HIDDEN
    }


def with_secret_names(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables whose names say that they are secret, except those with short values such as `none`."""
    return {name: value for name, value in variables.items() if _SECRET_NAME.search(name) and len(value) >= 8}


class Scrubber:
    """Takes hidden values out of what a program says, as an error often repeats its input."""

    def __init__(self, values: Collection[str]) -> None:
        # A program may print only a piece, such as the password of `user:password@host`.
        pieces = {piece for value in values for piece in re.findall(r"\w{6,}", value) if not piece.isalpha()}
        pieces |= {piece for value in values for piece in re.findall(r":([^:@/]{4,})@", value)}
        sought = sorted({value for value in values if len(value) >= 4} | pieces, key=len, reverse=True)
        self._pattern = (
            re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, sought))})(?![^\W_])") if sought else None
        )

    def __call__(self, text: str, is_kept: Callable[[re.Match[str]], bool] = lambda found: False) -> str:
        return (
            self._pattern.sub(lambda found: found[0] if is_kept(found) else HIDDEN, text)
            if self._pattern
            else text
        )


@cache
def _slow_hash(value: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", value.encode(errors="surrogateescape"), b"jaxperf", 200_000).hex()


def stand_in(value: str, name: str = "") -> str:
    """What enters a key in place of a value that holds an address or a path, or whose name says that it is secret."""
    shown = HIDDEN if _SECRET_NAME.search(name) else public(value)
    return value if value == shown else _slow_hash(value)


def sealed(key: str) -> str:
    """For a key that was made from a hidden value: one against which guesses are slow to check."""
    return key if is_sealed(key) else _slow_hash(key)[:16] + _SEAL


def sealed_for_settings(key: str, settings: Mapping[str, str]) -> str:
    """Values under secret names do not count, as `stand_in` has dealt with those."""
    others = {name: value for name, value in settings.items() if not _SECRET_NAME.search(name)}
    return sealed(key) if hidden_values(others, ()) else key


def is_sealed(key: str) -> bool:
    return key.endswith(_SEAL)
