"""Works out the whole run of a stopped program from the start, the step and the ending of one process."""

from collections.abc import Sequence
from dataclasses import replace

from jaxperf.records.model import Reading
from jaxperf.stats.watch import WatchSummary


def projected(parts: Sequence[Reading], projection: tuple[float, float] | None) -> Reading:
    """The last two `parts` are the step and the ending. Each turn of the step gives a sample."""
    if trouble := next((one for one in parts if one.status != "measured"), None):
        return replace(trouble, overran=None)
    if not projection:
        return Reading(status="skipped", reason="the number of its passes is not known")
    (step, ending), (seconds, passes) = parts[-2:], projection

    def whole_run(each: float) -> float:
        return float(f"{seconds + passes * each:.6g}")

    return Reading(
        tuple(map(whole_run, step.samples)),
        finite=ending.finite,
        watch=step.watch and WatchSummary(step.watch.calls, whole_run(step.watch.mean)),
        projected=True,
    )
