"""`run`: adds points to a history, and confirms the jumps between them."""

from pathlib import Path

from jaxperf.axes import axis_spelled
from jaxperf.commands.confirm import confirm_jumps
from jaxperf.commands.diagnose import diagnose_regressions
from jaxperf.commands.sweep import Plan, Sweep
from jaxperf.measure.base_executor import Executor
from jaxperf.progress import log
from jaxperf.specs.reader import SpecReader


def run(executor: Executor, points: str, plan: Plan) -> Sweep:
    """Returns the finished sweep, whose `series` is the history that it belongs to."""
    results = Path(executor.options.results or ".")
    with executor.command("run", points, str(results), plan.shard, revisits=bool(plan.explain)):
        sweep = Sweep(executor, axis_spelled(points, SpecReader(executor.options)), results, plan)
        sweep.measure()
        if not sweep.open and (unchecked := confirm_jumps(sweep)):
            log.info(f"{unchecked} smaller jumps are unchecked. The same command goes on with them.")
        if plan.explain and not sweep.open:
            diagnose_regressions(sweep, plan.explain)
    return sweep
