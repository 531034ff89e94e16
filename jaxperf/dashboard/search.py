"""The search index. lunr stems and weighs each benchmark's words, and static/search.js adds up those of a query."""

import json
import re
from collections import defaultdict

from lunr import get_default_builder
from lunr.stop_word_filter import WORDS as STOP_WORDS

from jaxperf.dashboard import wording
from jaxperf.dashboard.addresses import benchmark_page
from jaxperf.dashboard.changes import Change, changes_of
from jaxperf.history.curve import Curve
from jaxperf.history.series import Series

_WEIGHTS = {"name": 3, "description": 3, "keywords": 2, "steps": 1, "source": 0.5}
# Every query is about these, so they tell nothing apart.
_ABOUT_SPEED = "slow slower slowly slowness slowdown regression performance jax takes forever overhead"
_SUBSCRIPT = re.compile(r"(?<=\w)\[\w*\]|_*getitem_*")
# What people call things that a description words otherwise.
_KEYWORDS = {
    r"\w\[\w+\]|index|gather": "subscript index slice",
    r"\bfor\b.*\b(in|each)\b|iterat|Python loop": "loop iterate",
    r"scan|while|fori": "loop lax",
    r"\bgrad|jvp|vjp|hessian|gradient": "gradient grad autodiff backward backprop",
    r"random|\bkeys?\b": "random rng prng",
    r"matrix product": "matmul dot",
    r"programs compiled": "recompile retrace cache",
    r"singular values": "svd",
    r"convolution": "conv cnn",
    r"running sum": "cumsum",
    r"example": "sample",
}


def _words(text: str) -> list[str]:
    """A name such as `RowIteration` counts whole, and in its parts."""
    parts = re.sub(r"([a-z])([A-Z])", r"\1 \2", text)
    words = re.findall(r"\d+(?:\.\d+)+|[^\W_]+", _SUBSCRIPT.sub(" subscript ", parts).lower())
    return words + [word.lower() for word in re.findall(r"[A-Z]?[a-z]+[A-Z][A-Za-z]*", text)]


def _fields(curve: Curve) -> dict[str, list[str]]:
    info = curve.benchmark
    found = [step.diagnosis for step in curve.steps if step.diagnosis]
    steps = [step.after for step in curve.steps] + [f"{one.phase or ''} {one.commit or ''}" for one in found]
    steps += [f"{way.line} {way.change}" for one in found for way in one.workarounds]
    told = f"{info.name} {info.description}"
    keywords = [words for pattern, words in _KEYWORDS.items() if re.search(pattern, told, re.IGNORECASE)]
    texts = {
        "name": wording.short_name(info.name),
        "description": info.description,
        "keywords": " ".join([*keywords, info.study or ""]),
        "steps": " ".join(steps),
        "source": info.source,
    }
    return {field: _words(text) for field, text in texts.items()}


def _terms(curves: list[Curve]) -> dict[str, dict[int, float]]:
    """Return, for each stem, its weight in each benchmark that has it."""
    builder = get_default_builder()
    builder.ref("place")
    for field in _WEIGHTS:
        builder.field(field)
    for place, curve in enumerate(curves):
        builder.add({"place": place} | _fields(curve))
    index = builder.build()
    stems = {posting["_index"]: stem for stem, posting in index.inverted_index.items()}
    found: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for reference, vector in index.field_vectors.items():
        field, _, place = reference.partition("/")
        flat = vector.serialize()
        for term, weight in zip(flat[::2], flat[1::2], strict=True):
            found[stems[term]][int(place)] += _WEIGHTS[field] * weight
    return {stem: {place: round(w, 2) for place, w in weights.items()} for stem, weights in found.items()}


def _step(change: Change, labels: dict[str, str]) -> dict[str, object]:
    step = change.step
    text = f"{wording.step_words(step, change.curve.benchmark)} in {labels[step.after]}"
    if step.slower:
        text += f". {wording.outcome_words(change.curve, step, labels)}"
    return {"release": step.after, "text": text, "slowdown": round(change.size, 2) if step.slower else 0}


def _entry(curve: Curve, labels: dict[str, str]) -> dict[str, object]:
    info = curve.benchmark
    changes = sorted(changes_of([curve]), key=lambda change: (change.step.status != "unfixed", -change.size))
    return {
        "name": info.name,
        "label": wording.short_name(info.name),
        "page": benchmark_page(info.name),
        "description": info.description.partition("\n")[0].replace("`", ""),
        "steps": [_step(change, labels) for change in changes],
    }


def search_index(series: Series, labels: dict[str, str]) -> str:
    """A script, because a page that is opened from disk may not fetch data."""
    curves = list(series.curves.values())
    index = {
        "entries": [_entry(curve, labels) for curve in curves],
        "terms": list(_terms(curves).items()) if curves else [],
        "releases": list(series.releases),
        "unmeasured": [name for name in series.commits if name not in series.releases],
        "ignored": sorted({*STOP_WORDS, *_ABOUT_SPEED.split()}),
    }
    return f"const searchIndex = {json.dumps(index, separators=(',', ':'))};\n"
