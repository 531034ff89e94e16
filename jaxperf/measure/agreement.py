"""Whether the two sides computed the same thing."""

import math
from typing import Any

# Reordered float32 sums differ in the fourth digit; that is not worth a warning.
_TOLERANCE = 1e-3

Summary = list[dict[str, Any]]


def disagreement(base: Summary | None, head: Summary | None) -> str | None:
    if base is None or head is None:
        return None
    if len(base) != len(head):
        return f"the sides return different results: {len(base)} arrays against {len(head)}"
    for old, new in zip(base, head, strict=True):
        if old["type"] != new["type"]:
            return f"the sides return different dtypes or shapes: {old['type']} against {new['type']}"
        scale = max((abs(value) for value in old["values"] if math.isfinite(value)), default=0.0)
        for a, b in zip(old["values"], new["values"], strict=True):
            if not (
                math.isclose(a, b, abs_tol=_TOLERANCE * scale + 1e-7) or (math.isnan(a) and math.isnan(b))
            ):
                return f"the sides compute different values, such as {a:.4g} against {b:.4g}"
    return None
