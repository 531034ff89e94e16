"""Whether a change comes from NumPy, SciPy or another dependency, and not from the package under test."""

from dataclasses import dataclass, replace
from typing import Literal

from jaxperf.diagnose.inquiry import Inquiry
from jaxperf.diagnose.search import shows
from jaxperf.records.model import Result, TargetInfo
from jaxperf.specs.spec import Installed, Spec
from jaxperf.units import format_ratio

_SHAREABLE = ("numpy", "scipy", "ml-dtypes", "opt-einsum")


@dataclass(frozen=True)
class DependencyCheck:
    finding: Literal["identical", "cleared", "cause", "unknown"]
    detail: str


def differing(base: TargetInfo, head: TargetInfo, *besides: str) -> list[str]:
    names = (base.packages | head.packages).keys() - {"jax", "jaxlib", *besides}
    return sorted(name for name in names if base.packages.get(name) != head.packages.get(name))


def check_dependencies(inquiry: Inquiry, base: Spec, head: Spec, change: Result) -> DependencyCheck:
    """Compare again with one side's dependencies on both."""
    old, new = inquiry.targets(base, head)
    names = differing(old, new, *(spec.library.name for spec in (base, head) if spec.library))
    if not names:
        return DependencyCheck("identical", "Both sides have the same dependencies.")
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
        detail = f"With {listed} on both sides the ratio is {format_ratio(alike.ratio)} ({alike.verdict})"
        if shows(alike, change):
            if rest:
                return DependencyCheck(
                    "unknown", f"{detail}; {', '.join(rest)} still differ and may be the cause."
                )
            return DependencyCheck("cleared", f"{detail}, so those are not the cause.")
        if alike.verdict == "same":
            return DependencyCheck("cause", f"{detail}, so the cause is among those, not in JAX.")
        return DependencyCheck("unknown", f"{detail}, so those may explain a part of the change.")
    return DependencyCheck("unknown", f"The sides cannot run on the same {', '.join(shared)}.")
