"""Whether a change comes from NumPy, SciPy or another dependency, and not from the package under test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from jaxperf.records.model import Result, TargetInfo
from jaxperf.search.bisection import lacks, shows
from jaxperf.search.inquiry import Inquiry
from jaxperf.search.symptoms import size_of
from jaxperf.targets.spec import Installed, Spec
from jaxperf.units import format_ratio

_SHAREABLE = ("numpy", "scipy", "ml-dtypes", "opt-einsum")


@dataclass(frozen=True)
class DependencyCheck:
    finding: Literal["identical", "cleared", "cause", "unknown"]
    detail: str


def differing(base: TargetInfo, head: TargetInfo, *besides: str) -> list[str]:
    names = (base.packages | head.packages).keys() - {"jax", "jaxlib", *besides}
    return sorted(name for name in names if base.packages.get(name) != head.packages.get(name))


def _cleared_by_a_setting(change: Result, undone: Mapping[str, Result]) -> DependencyCheck | None:
    """A setting may just as well speed up something else. That cannot leave less than half of the added time."""
    added = math.expm1(change.worsening_range[0])
    for setting, left in undone.items() if change.unit == "seconds" else ():
        if math.exp(left.worsening_range[1]) < added / 2:
            detail = f"With {setting}, head takes {format_ratio(left.ratio)} of base's time on its own dependencies"
            return DependencyCheck("cleared", f"{detail}, so those are not the cause.")
    return None


def check_dependencies(
    inquiry: Inquiry, base: Spec, head: Spec, change: Result, undone: Mapping[str, Result] | None = None
) -> DependencyCheck:
    """Compare again with one side's dependencies on both, unless a setting of JAX's has cleared them.

    `undone` has the comparisons of base with head under such settings.
    """
    old, new = inquiry.targets(base, head)
    names = differing(old, new, *(spec.library.name for spec in (base, head) if spec.library))
    if not names:
        return DependencyCheck("identical", "Both sides have the same dependencies.")
    if cleared := _cleared_by_a_setting(change, undone or {}):
        return cleared
    shared = [name for name in names if name in _SHAREABLE and name in old.packages and name in new.packages]
    # A library's sides are already as alike as they can be, and the user's environments are never changed.
    if any(spec.library or isinstance(spec.jax, Installed) for spec in (base, head)) or not shared:
        return DependencyCheck("unknown", f"The sides differ in {', '.join(names)}, which cannot be shared.")
    rest = [name for name in names if name not in shared]
    for source in (old, new):
        pins = {name: source.packages[name] for name in shared}
        sides = (
            (base, replace(head, repinned=pins)) if source is old else (replace(base, repinned=pins), head)
        )
        alike = inquiry.compare(*sides)
        if alike.verdict in ("failed", "skipped"):
            continue
        listed = ", ".join(f"{name} {version}" for name, version in pins.items())
        detail = f"With {listed} on both sides "
        detail += (
            f"the ratio is {format_ratio(alike.ratio)} ({alike.verdict})"
            if alike.unit
            else f"there is {size_of(alike)}"
        )
        if shows(alike, change):
            if rest:
                return DependencyCheck(
                    "unknown", f"{detail}; {', '.join(rest)} still differ and may be the cause."
                )
            return DependencyCheck("cleared", f"{detail}, so those are not the cause.")
        if alike.verdict == "same" and lacks(alike, change):
            return DependencyCheck("cause", f"{detail}, so the cause is among those, not in JAX.")
        return DependencyCheck("unknown", f"{detail}, so those may explain a part of the change.")
    return DependencyCheck("unknown", f"The sides cannot run on the same {', '.join(shared)}.")
