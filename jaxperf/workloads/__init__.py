"""JAX programs with their inputs and expected results, and no timing code.

Each public function builds a `Workload`. One source runs on every catalogued release.
"""

from jaxperf.workloads.workload import Workload

__all__ = ["Workload"]
