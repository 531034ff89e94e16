"""All that only older formats need. Their files are never changed: they are brought up to date as they are read."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from jaxperf import privacy
from jaxperf.privacy import HIDDEN, Scrubber
from jaxperf.records.diagnoses import Diagnosis
from jaxperf.records.masking import masked_benchmarks, without_source
from jaxperf.records.model import BenchmarkInfo, Reading, Record, SeriesKey, setup_key

_QUOTED = re.compile(r"'([^']{4,})'|\[(.{4,})\]")
_PLAIN_WORD = re.compile(r"[A-Za-z_ ]{1,24}\d{0,3}|[\d.e+-]+")
_MOST_GUESSES = 50
_MESSAGE = re.compile(
    r"(\b[A-Z]\w*(?:Error|Exception|Exit|Warning|Failed)\b|\bexit(?=\()|by SIG\w+|status \d+)[:(].*"
)
_PLACE = re.compile(r".*( \([^()]+, line \d+\))")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?")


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


def _split(arguments: Sequence[str]) -> tuple[Sequence[str], Sequence[str], list[str]]:
    """Return jaxperf's own options, the script's arguments, and the names that were given to --public."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, words = arguments[: split + 1], arguments[split + 1 :]
    return options, words, [name for option, name in pairwise(options) if option == "--public"]


def _without_source_and_paths(record: Record) -> Record:
    """Formats 1 to 3 kept the source of the user's benchmarks, and whole paths in their names."""
    options, _, allowed = _split(record.arguments)
    if "--suite" not in options:
        return record
    benchmarks = masked_benchmarks(record.benchmarks, Scrubber(()))
    if not privacy.may_show_source(False, allowed):
        benchmarks = list(map(without_source, benchmarks))
    return _reworded(record, str, benchmarks)


def _without_hidden_values(record: Record) -> Record:
    """Return a record of format 1 or 2 as format 3 would have stored it. Its keys follow, so its curves go on."""
    options, words, allowed = _split(record.arguments)
    settings = record.targets[0].variables
    values = privacy.hidden_values(settings, words, allowed)
    scrub = Scrubber(values | set(_forgotten_values(record, words)))
    has_messages = "--suite" in options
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


def up_to_date(records: Sequence[Record]) -> Iterator[Record]:
    """Yield the records of a history, given oldest first, as today's format would have them."""
    # Format 1 had one series for each place. It stays whole, and goes on under the set-up that it last had.
    last = {record.series: record.targets[0] for record in records if record.setup is None}
    for record in records:
        if record.setup is None:
            record = replace(
                record, setup=setup_key(last[record.series].extras, last[record.series].variables)
            )
        if record.format < 3:
            record = _without_hidden_values(record)
        yield _without_source_and_paths(record) if record.format < 4 else record


def shown_diagnosis(found: Diagnosis, arguments: Sequence[str]) -> Diagnosis:
    """An older reproducer has the constants of the user's program. If one may be private, the file is held back."""
    options, _, allowed = _split(arguments)
    file = found.reproduction
    if not file or file.has_made_up_constants or "--suite" not in options or "all" in allowed:
        return found
    if all(map(privacy.is_round_number, _NUMBER.findall(file.source))):
        return found
    return replace(found, reproduction=None, followed_to=None)  # So `run --explain` makes a new one.


def diagnoses_of(key: SeriesKey, versions: Collection[str], found: Iterable[Diagnosis]) -> list[Diagnosis]:
    """Return the diagnoses of these versions in this series. Older ones were stored before their keys were sealed."""

    def matches(stored: str, current: str) -> bool:
        return stored == current or (privacy.is_sealed(current) and privacy.sealed(stored) == current)

    def is_of_the_series(stored: SeriesKey) -> bool:
        if stored.setup == key.setup or stored.machine.partition("=")[0] != key.machine.partition("=")[0]:
            return stored == key
        return replace(stored, machine=key.machine, setup=key.setup) == key and matches(
            stored.setup, key.setup
        )

    return [
        one
        for one in found
        if is_of_the_series(one.series) and any(matches(one.version, version) for version in versions)
    ]


def same_code(old: BenchmarkInfo, measured: str, new: BenchmarkInfo) -> bool:
    """Whether a benchmark that was measured at that time had the code, the data and the method of `new`."""
    # Format 1 kept no hash of imported files, and format 2 none of data, so their age must tell.
    is_older = (new.edited or "") < measured
    hashes = ((old.code, new.code), (old.inputs, new.inputs), (old.data, new.data))
    is_same = all((not now or is_older) if then is None else then == now for then, now in hashes)
    return is_same and old.without_libraries == new.without_libraries
