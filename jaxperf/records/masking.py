"""Hides private values in a record as it is read. Older records hold them, and their files are never changed."""

from dataclasses import replace
from itertools import pairwise

from jaxperf import privacy
from jaxperf.records.model import Reading, Record


def masked(record: Record) -> Record:
    """Its keys become those that the same measurement gets today, so its curves go on."""
    split = record.arguments.index("--") if "--" in record.arguments else len(record.arguments)
    options, words = record.arguments[: split + 1], record.arguments[split + 1 :]
    allowed = [name for option, name in pairwise(options) if option == "--public"]
    settings = record.targets[0].variables
    if not (values := privacy.hidden_values(settings, words, allowed)):
        return record
    shown, scrub = privacy.shown_settings(settings, allowed), privacy.Scrubber(values)
    renamed = {f"{name}={value}": f"{name}={shown[name]}" for name, value in settings.items()}
    machine = record.machine.name
    for old, new in renamed.items():
        machine = machine.replace(f" {old}", f" {new}")

    def scrubbed(reading: Reading) -> Reading:
        return replace(reading, reason=scrub(reading.reason), notes=tuple(map(scrub, reading.notes)))

    benchmarks = record.benchmarks
    if privacy.hidden_values({}, words):
        benchmarks = tuple(replace(info, version=privacy.sealed(info.version)) for info in benchmarks)
    return replace(
        record,
        machine=replace(record.machine, name=machine),
        targets=tuple(replace(target, variables=shown) for target in record.targets),
        benchmarks=benchmarks,
        rounds={name: [list(map(scrubbed, row)) for row in rows] for name, rows in record.rounds.items()},
        results=tuple(replace(result, notes=tuple(map(scrub, result.notes))) for result in record.results),
        arguments=(*(renamed.get(word, word) for word in options), *privacy.shown_arguments(words, allowed)),
        setup=record.setup and privacy.sealed_for_settings(record.setup, settings),
    )
