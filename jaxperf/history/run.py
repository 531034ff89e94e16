"""`run`: adds points to a history, and confirms the jumps between them."""

from dataclasses import replace
from pathlib import Path

from jaxperf.history.confirm import confirm_jumps
from jaxperf.history.diagnose import diagnose_regressions
from jaxperf.history.sweep import Plan, Sweep
from jaxperf.measure.executor import Executor
from jaxperf.progress import log
from jaxperf.search.axes import axis_spelled
from jaxperf.targets.reader import SpecReader


def run(executor: Executor, points: str, plan: Plan) -> Sweep:
    """Returns the finished sweep, whose `series` is the history that it belongs to."""
    results = Path((options := executor.options).results or ".")
    with executor.command("run", points, str(results), plan.shard, revisits=bool(plan.explain)):
        sweep = Sweep(executor, axis_spelled(points, SpecReader(options)), results, plan)
        sweep.take_up_its_jax(lambda jax: axis_spelled(points, SpecReader(replace(options, jax=jax))))
        sweep.measure()
        sweep.unchecked = 0 if sweep.open else confirm_jumps(sweep)
        if sweep.unchecked:
            log.info(f"{sweep.unchecked} smaller jumps are unchecked. The same command goes on with them.")
        if plan.explain and not sweep.open:
            diagnose_regressions(sweep, plan.explain)
    return sweep
