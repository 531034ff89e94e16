"""The verdict on one benchmark, as a pure function of what a record holds: its description and its pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from jaxperf.records.model import BenchmarkInfo, Reading, Result
from jaxperf.stats.intervals import log_ratio, pair_log_ratio, trimmed_estimate
from jaxperf.stats.verdicts import Rule
from jaxperf.stats.watch import Watch, recurs, trend
from jaxperf.units import format_ratio, format_value

Pair = Sequence[Reading]
# How far a side must overrun the other's time for that to be a verdict: in one pair, or in two.
_OVERRUN_FACTORS = {1: 10.0, 2: 2.0}


@dataclass(frozen=True)
class Judgement:
    result: Result
    observations: Sequence[float] = ()
    """The log ratios on which an `unsure` verdict turns."""
    is_final: bool = False
    """More pairs would not change it, whatever the verdict."""
    needs_watch: bool = False
    """A watch showed a cost that a typical call does not pay, and only more watches can judge it."""


def _on_sides(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    if texts[0] == texts[1]:
        return [f"both sides: {texts[0]}"] if texts[0] else []
    return [f"{name}: {text}" for name, text in zip(names, texts, strict=True) if text]


def _overrun(info: BenchmarkInfo, pairs: Sequence[Pair], names: Sequence[str]) -> Judgement | None:
    """Where one side hit the time limit and the other finished, the ratio is at least their quotient."""
    late = next((index for index, reading in enumerate(pairs[-1]) if reading.overran), None)
    if late is None or info.unit != "seconds" or pairs[-1][1 - late].status != "measured":
        return None
    overruns = [overran for pair in pairs if (overran := pair[late].overran)]
    limit, other = min(overruns, key=lambda overran: overran[0] / overran[1])
    if limit / other < _OVERRUN_FACTORS[2]:
        return None
    note = (
        f"{names[late]} ran past the time limit of {limit:g} s on work that {names[1 - late]} did in "
        f"{format_value(other, 'seconds')}, so it takes at least {format_ratio(limit / other)} as long"
    )
    base, head = (other, limit) if late else (limit, other)
    result = Result(
        info.name, "slower" if late else "faster", info.unit, head / base, None, base, head, len(pairs)
    )
    result = replace(result, notes=(note,), basis="bound")
    if limit / other >= _OVERRUN_FACTORS[min(2, len(overruns))]:
        return Judgement(result, is_final=True)
    return Judgement(replace(result, verdict="unsure"))


def _trouble(info: BenchmarkInfo, pair: Pair, names: Sequence[str]) -> Result:
    base, head = pair
    notes = _on_sides(names, [reading.reason for reading in pair])
    only_head = base.status == "measured"
    # To asv, nan is a way to skip. That is no excuse for a value that was finite on base.
    if any(reading.status == "failed" for reading in pair) or (only_head and not head.finite):
        return Result(info.name, "failed", info.unit, notes=tuple(notes))
    if only_head:
        notes.append(f"it runs on {names[0]} and is skipped on {names[1]}, so a change would go unseen")
    return Result(info.name, "skipped", info.unit, notes=tuple(notes), lost=only_head)


def _floored(info: BenchmarkInfo, reading: Reading) -> list[float]:
    return [sample if info.floor is None else max(info.floor, sample) for sample in reading.samples]


def _weighed(pair: Pair) -> float:
    """The log ratio of a script's part, which counts as no smaller than half the script, or half a second of it."""
    whole = min(reading.whole or 0.0 for reading in pair)
    base, head = (reading.samples[0] for reading in pair)
    padding = max(0.0, max(whole / 2, min(whole, 0.5)) - min(base, head))
    return log_ratio(base + padding, head + padding)


def _measured(info: BenchmarkInfo, log_ratios: Sequence[float], values: Sequence[Sequence[float]]) -> Result:
    """An `unsure` result with these figures."""
    estimate = trimmed_estimate(log_ratios)
    low, high = estimate.interval()
    base, head = map(median, zip(*values, strict=True))
    result = Result(info.name, "unsure", info.unit, None, None, base, head, len(log_ratios))
    if -700 < low <= high < 700:
        result = replace(result, ratio=math.exp(estimate.centre), interval=(math.exp(low), math.exp(high)))
    return replace(result, higher_is_better=info.higher_is_better)


def _typical(info: BenchmarkInfo, pairs: Sequence[Pair], rule: Rule) -> Judgement:
    log_ratios = [pair_log_ratio(*(_floored(info, reading) for reading in pair)) for pair in pairs]
    result = _measured(info, log_ratios, [[median(reading.samples) for reading in pair] for pair in pairs])
    observations = [-ratio if info.higher_is_better else ratio for ratio in log_ratios]
    if is_part := all(reading.whole for pair in pairs for reading in pair):
        observations = list(map(_weighed, pairs))
    verdict, notes = rule.decide(observations), []
    least, change = min(result.base or 0, result.head or 0), abs((result.head or 0) - (result.base or 0))
    if is_part and verdict == "same" and abs(result.worsening) > math.log(rule.threshold):
        share = change / median(pair[0].whole or 1 for pair in pairs)
        notes.append(
            f"{format_value(change, info.unit)} is {share:.0%} of the whole script, too little to count"
        )
    elif info.floor and least < info.floor:
        notes.append(
            f"less than {format_value(info.floor, info.unit)} counts as {format_value(info.floor, info.unit)}"
        )
    if info.higher_is_better:
        notes.append("higher is better")
    elif (
        info.type == "track"
        and not info.better
        and verdict != "same"
        and info.unit not in ("seconds", "bytes", "count")
    ):
        notes.append("lower is taken as better; if it is not, set higher_is_better = True")
    result = replace(
        result, verdict=verdict, notes=tuple(notes), basis="single" if pairs[0][0].once else "typical"
    )
    return Judgement(result, observations)


def _stall_words(watches: Sequence[Watch], typical: float) -> str:
    """What most of a side's watches agree on, if it adds a twentieth or more to the typical call."""
    shares = sorted(watches, key=lambda watch: watch.stalls * watch.stall / watch.calls)
    watch = shares[(len(shares) - 1) // 2]
    if watch.stalls * watch.stall < 0.05 * watch.calls * typical:
        return ""
    return f"one call in {watch.calls / watch.stalls:,.0f} takes {format_value(watch.stall, 'seconds')} more"


def _with_watches(
    info: BenchmarkInfo, pairs: Sequence[Pair], rule: Rule, names: Sequence[str], typical: Judgement
) -> Judgement:
    """Judges the mean call too, if the watches show that it parts from the typical one."""
    watched = [(pair, (pair[0].watch, pair[1].watch)) for pair in pairs if pair[0].watch and pair[1].watch]
    if not watched:
        return typical
    plain = replace(typical.result, calls=watched[0][1][0].calls)
    means = [[watch.mean for watch in watches] for _, watches in watched]
    mean_ratios = [log_ratio(*pair) for pair in means]
    turns = [list(map(log_ratio, pair[0].samples, pair[1].samples)) for pair, _ in watched]
    hidden = [mean - median(ratios) for mean, ratios in zip(mean_ratios, turns, strict=True)]
    limit = math.log(2 if plain.worsening > math.log(2) else rule.threshold)
    grows = recurs(trends := list(map(trend, turns)), limit)
    if not (grows or recurs(hidden, limit / 2)):
        return replace(typical, result=plain)

    by_side = zip(
        zip(*(watches for _, watches in watched), strict=True), (plain.base, plain.head), strict=True
    )
    causes = _on_sides(names, [_stall_words(watches, value or 0.0) for watches, value in by_side])
    growth = []
    if len(watched) > 1 and min(map(abs, trends)) > limit:
        growing, factor = names[median(trends) > 0], format_ratio(math.exp(abs(median(trends))))
        growth = [f"{growing}: calls get slower as they go on, by {factor} within {plain.calls:,} calls"]
    mean = replace(_measured(info, mean_ratios, means), verdict=rule.decide(mean_ratios), calls=plain.calls)
    if plain.verdict == "slower" and not (
        mean.verdict == "slower" and mean.worsening > plain.worsening + limit
    ):
        is_open = mean.verdict == "unsure" and mean.worsening > plain.worsening + math.log(2)
        if not is_open or len(watched) >= rule.pairs_for_change(0):
            return replace(typical, result=replace(plain, notes=(*plain.notes, *growth)))
    if mean.verdict == "same" or (mean.verdict == "faster" and plain.verdict == "unsure"):
        return replace(typical, result=plain)
    note = f"this is the mean call, and the typical one is {format_ratio(plain.ratio)}"
    result = replace(mean, notes=(note, *causes, *growth, *plain.notes), basis="mean")
    return Judgement(result, mean_ratios, needs_watch=mean.verdict == "unsure")


def judge(info: BenchmarkInfo, pairs: Sequence[Pair], rule: Rule, names: Sequence[str]) -> Judgement:
    """`names` are what the notes call base and head."""
    if not pairs:
        return Judgement(Result(info.name, "unsure", info.unit))
    if any(reading.status != "measured" for reading in pairs[-1]):
        return _overrun(info, pairs, names) or Judgement(_trouble(info, pairs[-1], names), is_final=True)
    if (
        troubled := next((pair for pair in pairs if any(r.status != "measured" for r in pair)), None)
    ) is not None:
        return Judgement(_trouble(info, troubled, names), is_final=True)
    found = _with_watches(info, pairs, rule, names, _typical(info, pairs, rule))
    result = found.result
    notes = [note for pair in pairs for note in _on_sides(names, ["; ".join(side.notes) for side in pair])]
    if all(base.finite and not head.finite for base, head in pairs):
        notes.insert(0, f"{names[1]}: its result holds inf or nan, where that of {names[0]} is finite")
        if len(pairs) > 1:
            result = replace(result, verdict="failed")
    elif all(head.finite and not base.finite for base, head in pairs):
        notes.insert(0, f"{names[0]}: its result holds inf or nan, where that of {names[1]} is finite")
    result = replace(result, notes=(*result.notes, *dict.fromkeys(notes)))
    return replace(found, result=result, is_final=result.verdict != "unsure")
