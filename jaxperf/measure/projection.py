"""Works out the whole run of a stopped program from the start, the step and the ending of one process."""

from dataclasses import replace

from jaxperf.records.model import Reading
from jaxperf.stats.watch import WatchSummary


def projected(start: Reading, step: Reading, ending: Reading, beyond: tuple[float, float] | None) -> Reading:
    """`beyond` has the seconds and the passes that follow the first step. Each turn of the step gives a sample."""
    if trouble := next((one for one in (start, step, ending) if one.status != "measured"), None):
        return replace(trouble, overran=None)
    if not beyond:
        return Reading(status="skipped", reason="the number of its passes is not known")

    def whole_run(each: float) -> float:
        return float(f"{start.samples[0] + beyond[0] + beyond[1] * each:.6g}")

    return Reading(
        tuple(map(whole_run, step.samples)),
        finite=ending.finite,
        watch=step.watch and WatchSummary(step.watch.calls, whole_run(step.watch.mean)),
        projected=True,
    )
