"""Paired comparisons for a search, kept in a journal so that an interrupted search resumes."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from jaxperf.diagnose.search import Probe, Prober
from jaxperf.errors import BuildError, UnreachableError
from jaxperf.files import cache_dir, digest, write_atomically
from jaxperf.measure.discovery import check_sides
from jaxperf.measure.rounds import Effort, Rounds
from jaxperf.measure.session import Session
from jaxperf.measure.suite import Case
from jaxperf.progress import log
from jaxperf.records.model import Result, TargetInfo
from jaxperf.versions.resolver import DAY
from jaxperf.versions.specs import Spec

# The result, which sides cannot run, and what the sides were.
Answer = tuple[Result, list[bool], list[TargetInfo]]
_JOURNAL = TypeAdapter(dict[str, Answer])


def _identity(spec: Spec) -> list[object]:
    release = spec.release and spec.release.version
    return [spec.label, release, spec.commit and spec.commit.hash, dict(spec.repinned), dict(spec.variables)]


class Probes:
    def __init__(self, session: Session, question: object = None) -> None:
        """With a `question`, answers are kept until `finish`, for the next run that asks the same."""
        self._session = session
        self._answers: dict[str, Answer] = {}
        self._journal: Path | None = None
        if question:
            key = digest([question, repr(session.options), str(Path.cwd()), asdict(session.machine)])
            self._journal = cache_dir() / "searches" / f"{key}.json"
            self._resume(self._journal)

    def _resume(self, journal: Path) -> None:
        try:
            if time.time() - journal.stat().st_mtime < 7 * DAY:
                self._answers = _JOURNAL.validate_json(journal.read_bytes())
                log.info(f"Resuming an interrupted search, with {len(self._answers)} comparisons done")
        except (OSError, ValidationError):
            return

    def finish(self) -> None:
        if self._journal:
            self._journal.unlink(missing_ok=True)

    def _can_start(self, spec: Spec) -> bool:
        try:
            with self._session.sides(spec) as sides:
                check_sides(sides)
        except UnreachableError:
            raise
        except BuildError:
            return False
        return True

    def _measure(self, cases: Sequence[Case], base: Spec, head: Spec) -> list[Answer]:
        try:
            with self._session.sides(base, head) as sides:
                paired = self._session.paired(sides, cases).run()
        except UnreachableError:
            raise  # No fault of this release's: stepping round it would blur the answer for good.
        except BuildError as error:
            failure = Result("", "failed", "", notes=(str(error),))
            unable = [not self._can_start(spec) for spec in (base, head)]
            return [(replace(failure, name=case.name), unable, []) for case in cases]
        infos = [side.info for side in sides]
        return [
            (result, [bool(reading.reason) for reading in paired.rounds()[result.name][-1]], infos)
            for result in paired.results()
        ]

    def ask(self, cases: Sequence[Case], base: Spec, head: Spec, attempt: int = 0) -> list[Answer]:
        keys = {
            c.name: digest([c.name, c.info.version, _identity(base), _identity(head), attempt]) for c in cases
        }
        if missing := [case for case in cases if keys[case.name] not in self._answers]:
            self._answers |= {keys[answer[0].name]: answer for answer in self._measure(missing, base, head)}
            if self._journal:
                write_atomically(self._journal, _JOURNAL.dump_json(self._answers))
        return [self._answers[keys[case.name]] for case in cases]

    def result(self, case: Case, base: Spec, head: Spec, attempt: int = 0) -> Result:
        return self.ask([case], base, head, attempt)[0][0]

    def runs(self, case: Case, spec: Spec) -> bool:
        with self._session.sides(spec) as sides:
            (outcome,) = Rounds(sides, Effort(slow_seconds=0), needs_all=True).run(
                [case], f"Trying {spec.label}"
            )
        return bool(outcome.readings[0].samples)

    def prober(self, case: Case, specs: Sequence[Spec], together: Sequence[Case] = ()) -> Prober:
        """Compares points of `specs`. A first attempt also measures `together`, which will be asked for next."""

        def probe(low: int, high: int, attempt: int) -> Probe:
            if together and not attempt:
                self.ask(together, specs[low], specs[high])
            ((result, unable, _),) = self.ask([case], specs[low], specs[high], attempt)
            return Probe(
                result, frozenset(point for point, cannot in zip((low, high), unable, strict=True) if cannot)
            )

        return probe
