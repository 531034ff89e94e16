"""The index that static/search.js ranks benchmarks by."""

import json
import re

from jaxperf.dashboard import wording
from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.history.curve import Curve
from jaxperf.history.series import Series

# What people call things that code only shows.
_KEYWORDS = {
    r"\w\[\w+\]|index|gather": "subscript index indexing slice",
    r"\bfor\b.*\b(in|each)\b|iterat|Python loop": "for loop iterate iteration",
    r"scan|while|fori": "loop",
    r"\bgrad|jvp|vjp|hessian": "gradient autodiff backward",
    r"random|\bkeys?\b": "random rng prng",
    r"\w @ \w|matrix product": "matmul dot",
}


def _keywords(text: str) -> str:
    return " ".join(words for pattern, words in _KEYWORDS.items() if re.search(pattern, text, re.IGNORECASE))


def _entry(curve: Curve) -> dict[str, object]:
    info = curve.benchmark
    found = [step.diagnosis for step in curve.steps if step.diagnosis]
    causes = [f"{wording.cause_words(one)} {one.commit or ''}" for one in found]
    causes += [f"{way.line} {way.change}" for one in found for way in one.workarounds]
    return {
        "name": info.name,
        "label": wording.short_name(info.name),
        "page": benchmark_page(info.name),
        "description": info.description.partition("\n")[0].replace("`", ""),
        "keywords": f"{_keywords(f'{info.name} {info.description}')} {info.study or ''}",
        "steps": " ".join([*(step.after for step in curve.steps), *causes]),
        "source": " ".join(dict.fromkeys(re.findall(r"\w+", f"{info.source} {_keywords(info.source)}"))),
    }


def search_index(series: Series) -> str:
    """A script, because a page that is opened from disk may not fetch data."""
    return f"const searchIndex = {json.dumps(list(map(_entry, series.curves.values())))};\n"
