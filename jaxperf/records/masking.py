"""Hides private values in benchmarks' names, and in older records as they are read. Their files are never changed."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from jaxperf import privacy
from jaxperf.privacy import HIDDEN, Scrubber
from jaxperf.records.model import BenchmarkInfo, Reading, Record, setup_key

_DEFINED_NAME = re.compile(r"[\w./:-]*")
_QUOTED = re.compile(r"'([^']{4,})'|\[(.{4,})\]")
_PLAIN_WORD = re.compile(r"[A-Za-z_ ]{1,24}\d{0,3}|[\d.e+-]+")
_MOST_GUESSES = 50
_MESSAGE = re.compile(
    r"(\b[A-Z]\w*(?:Error|Exception|Exit|Warning|Failed)\b|\bexit(?=\()|by SIG\w+|status \d+)[:(].*"
)
_PLACE = re.compile(r".*( \([^()]+, line \d+\))")


def _masked_function(info: BenchmarkInfo, scrub: Scrubber) -> str:
    """A file called train.py keeps its name when `train` is an argument too. What was made from a value does not."""
    defined = _DEFINED_NAME.match(info.function)
    start = info.function.rfind(".", 0, defined.end() if defined else 0)

    def is_kept(found: re.Match[str]) -> bool:
        is_defined = bool(defined and found.end() <= defined.end())
        return is_defined and (found.end() <= start or found[0].isalpha() or found[0] in info.source)

    return scrub(info.function, is_kept)


def masked_benchmarks(benchmarks: Sequence[BenchmarkInfo], scrub: Scrubber) -> list[BenchmarkInfo]:
    """Return them with the hidden values taken out. Those whose names then agree are numbered."""
    masked, seen = [], Counter[str]()
    for info in benchmarks:
        description, source = (
            scrub(text, lambda found: found[0].isalpha()) for text in (info.description, info.source)
        )
        params = tuple(map(scrub, info.params))
        new = replace(
            info,
            function=_masked_function(info, scrub),
            params=params,
            description=description,
            source=source,
        )
        seen[new.name] += 1
        if (count := seen[new.name]) > 1:
            numbered = (
                {"params": (*params[:-1], f"{params[-1]} #{count}")}
                if params
                else {"function": f"{new.function} #{count}"}
            )
            new = replace(new, **numbered)
        masked.append(new)
    return masked


def _forgotten_values(record: Record, words: Sequence[str]) -> Iterator[str]:
    """Yield the parameters that may be hidden values. Format 2 hid those everywhere else, so they are not known."""
    target = record.targets[0]
    names = [name for name, value in target.variables.items() if value == HIDDEN]
    if "--suite" not in record.arguments or not (names or any(HIDDEN in word for word in words)):
        return
    texts = (text for info in record.benchmarks for text in (info.function, *info.params))
    for count, value in enumerate(dict.fromkeys(a or b for text in texts for a, b in _QUOTED.findall(text))):
        if not _PLAIN_WORD.fullmatch(value):
            yield value
        elif (
            len(names) == 1 and count < _MOST_GUESSES
        ):  # The series key tells whether a plain word was the value.
            settings = target.variables | {names[0]: value}
            key = setup_key(
                target.extras, {name: privacy.stand_in(one, name) for name, one in settings.items()}
            )
            yield from [value] if privacy.sealed_for_settings(key, settings) == record.setup else []


def _without_message(reason: str) -> str:
    """Cut a stored failure down to the exception's type and place."""
    place = _PLACE.match(reason)
    return _MESSAGE.sub(lambda found: found[1] + (place[1] if place else ""), reason)


def _reworded(record: Record, reword: Callable[[str], str], benchmarks: Sequence[BenchmarkInfo]) -> Record:
    names = {old.name: new.name for old, new in zip(record.benchmarks, benchmarks, strict=True)}

    def reworded(reading: Reading) -> Reading:
        has_words = reading.reason or reading.notes
        return (
            replace(reading, reason=reword(reading.reason), notes=tuple(map(reword, reading.notes)))
            if has_words
            else reading
        )

    return replace(
        record,
        benchmarks=tuple(benchmarks),
        rounds={
            names.get(name, name): [list(map(reworded, row)) for row in rows]
            for name, rows in record.rounds.items()
        },
        results=tuple(
            replace(result, name=names.get(result.name, result.name), notes=tuple(map(reword, result.notes)))
            for result in record.results
        ),
    )


def masked(record: Record) -> Record:
    """Return the record as today's rules would have stored it. Its keys follow, so its curves go on."""
    split = record.arguments.index("--") if "--" in record.arguments else len(record.arguments)
    options, words = record.arguments[: split + 1], record.arguments[split + 1 :]
    allowed = [name for option, name in pairwise(options) if option == "--public"]
    settings = record.targets[0].variables
    values = privacy.hidden_values(settings, words, allowed)
    scrub = Scrubber(values | set(_forgotten_values(record, words) if record.format < 3 else ()))
    has_messages = record.format < 3 and "--suite" in options
    if has_messages or values:
        benchmarks = masked_benchmarks(record.benchmarks, scrub)
        if privacy.hidden_values({}, words):
            benchmarks = [replace(info, version=privacy.sealed(info.version)) for info in benchmarks]
        record = _reworded(
            record, lambda text: scrub(_without_message(text) if has_messages else text), benchmarks
        )
    if not values:
        return record

    def shown(variables: dict[str, str]) -> dict[str, str]:
        return privacy.shown_settings(variables, allowed)

    renamed = {f"{name}={settings[name]}": f"{name}={value}" for name, value in shown(settings).items()}
    machine = record.machine.name
    for old, new in renamed.items():
        machine = machine.replace(f" {old}", f" {new}")
    return replace(
        record,
        machine=replace(record.machine, name=machine),
        targets=tuple(replace(target, variables=shown(target.variables)) for target in record.targets),
        arguments=(*(renamed.get(word, word) for word in options), *privacy.shown_arguments(words, allowed)),
        setup=record.setup and privacy.sealed_for_settings(record.setup, settings),
    )
