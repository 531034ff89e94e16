"""Works out the whole run of a stopped program from the start, the step and the ending of one process."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.probe.protocol import Projection
from jaxperf.records.model import Reading
from jaxperf.stats.watch import WatchSummary


def projected(parts: Sequence[Reading], projection: Projection | None) -> Reading:
    """The last two `parts` are the step and the ending. Each turn of the step gives a sample."""
    if trouble := next((one for one in parts if one.status != "measured"), None):
        return replace(trouble, overran=None)
    if not projection:
        return Reading(status="skipped", reason="the number of its passes is not known")
    step, ending = parts[-2:]

    def whole_run(each: float, counted_twice: float = 0.0) -> float:
        seconds = projection["seconds"] - counted_twice + projection["passes"] * each
        return float(f"{seconds:.6g}")

    return Reading(
        tuple(map(whole_run, step.samples)),
        finite=ending.finite,
        watch=step.watch
        and WatchSummary(step.watch.calls, whole_run(step.watch.mean, projection["in_turns"])),
        projected=True,
    )
