"""Whether the two sides computed the same thing."""

import math

from jaxperf.probe.protocol import ArraySummary

# Reordered float32 sums differ in the fourth digit; that is not worth a warning.
_TOLERANCE = 1e-3

Summary = list[ArraySummary]


def is_disagreement(note: str) -> bool:
    return any(words in note for words in ("it returns different", "it computes different"))


def disagreement(base: Summary | None, head: Summary | None) -> str | None:
    if base is None or head is None:
        return None
    if len(base) != len(head):
        return f"it returns different results: {len(head)} arrays against base's {len(base)}"
    for old, new in zip(base, head, strict=True):
        if old["type"] != new["type"]:
            return f"it returns different dtypes or shapes: {new['type']} against base's {old['type']}"
        scale = max((abs(value) for value in old["values"] if math.isfinite(value)), default=0.0)
        for a, b in zip(old["values"], new["values"], strict=True):
            if not (
                math.isclose(a, b, abs_tol=_TOLERANCE * scale + 1e-7) or (math.isnan(a) and math.isnan(b))
            ):
                return f"it computes different values, such as {b:.4g} against base's {a:.4g}"
    return None
