"""The rule that turns process pairs into a verdict. docs/verdicts.md gives the reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jaxperf.stats.intervals import Estimate, trimmed_at_each_end, trimmed_estimate

Verdict = Literal["slower", "faster", "same", "unsure"]

ERROR_RATE = 0.01
"""The most that a run may raise a false alarm, and that a change of `Rule.guarded` may be called `same`."""
MOST_PAIRS = 100
PAIRS_FOR_SAME = 5
PAIRS_FOR_CHANGE = 6
PAIRS_FOR_TENFOLD = 4
_PAIRS_FOR_DISSENT = 3
# Successive looks at growing data mostly agree, so a hundred of them need not share the error rate in a hundred
# parts. This many keep it in simulation, also where processes have two speeds.
_INDEPENDENT_LOOKS = 40
# Half of a run's false alarms go to pairs that all split one way. A trimmed mean of a few pairs overshoots its t
# interval about twice as often as it should, this far out in the tails, so intervals get half of the rest.
_SHARE_OF_INTERVALS = 0.25


@dataclass(frozen=True)
class Rule:
    """Repeated confidence intervals, with one level for every look, as in Pocock's design."""

    threshold: float = 1.1
    benchmarks: int = 1
    max_pairs: int = MOST_PAIRS

    @property
    def guarded(self) -> float:
        """A change this large is almost never called `same`. It is 1.15 for a threshold of 1.1."""
        return math.pow(self.threshold, 1.45)

    @property
    def _level(self) -> float:
        return ERROR_RATE / min(_INDEPENDENT_LOOKS, max(1, self.max_pairs - PAIRS_FOR_TENFOLD + 1))

    def pairs_for_change(self, log_ratio: float) -> int:
        """Some programs settle into one of two speeds for a whole process.

        Then n pairs can all split the same way, and look certain. That happens to a benchmark at most 2 times in
        4**n, and gets half of the run's error rate. No two speeds have been seen to lie tenfold apart.
        """
        if abs(log_ratio) >= math.log(10):
            return PAIRS_FOR_TENFOLD
        needed = math.ceil(math.log(2 * self.benchmarks / (ERROR_RATE / 2), 4))
        return min(self.max_pairs, needed if abs(log_ratio) >= math.log(2) else max(needed, PAIRS_FOR_CHANGE))

    def _verdict(self, estimate: Estimate, pairs: int) -> Verdict:
        limit, size = math.log(self.threshold), abs(estimate.centre)
        if size > limit and pairs >= self.pairs_for_change(size):
            if size > estimate.reach(self._level * _SHARE_OF_INTERVALS / self.benchmarks):
                return "slower" if estimate.centre > 0 else "faster"
        # Only one end of the interval can be wrong about a real change, so it gets the whole level.
        elif size + estimate.reach(0.1) <= limit and size + estimate.reach(2 * self._level) < math.log(
            self.guarded
        ):
            return "same" if pairs >= PAIRS_FOR_SAME else "unsure"
        return "unsure"

    def _rests_on_trimming(self, log_ratios: Sequence[float], centre: float) -> bool:
        """Whether the change looks certain only because the pairs against it were left out."""
        if abs(centre) >= math.log(10) or not trimmed_at_each_end(len(log_ratios)):
            return False
        # That all pairs but one split the same way is about 4**3 times as likely, so it takes 3 more pairs.
        needed = min(self.max_pairs, self.pairs_for_change(math.log(2)) + _PAIRS_FOR_DISSENT)
        if len(log_ratios) < needed and any(value / centre < 0.5 for value in log_ratios):
            return True
        # A pair that overshoots is no evidence against the change, and one wild pair must not block it for good.
        whole = trimmed_estimate(
            [centre * max(-1.5, min(value / centre, 1.5)) for value in log_ratios], cut=0
        )
        return abs(whole.centre) <= whole.reach(self._level)

    def decide(self, log_ratios: Sequence[float]) -> Verdict:
        """The verdict on these pairs' log ratios, in which positive means worse."""
        if len(log_ratios) < PAIRS_FOR_TENFOLD:
            return "unsure"
        estimate = trimmed_estimate(log_ratios)
        verdict = self._verdict(estimate, len(log_ratios))
        if verdict in ("slower", "faster") and self._rests_on_trimming(log_ratios, estimate.centre):
            return "unsure"
        return verdict

    def pairs_to_settle(self, log_ratios: Sequence[float], doubt: float = 0.0) -> int | None:
        """About how many pairs like these would give a verdict, or None if 200 would not.

        The estimate will move yet. `doubt` lets it move by that many standard errors, towards a quicker verdict.
        """
        estimate = trimmed_estimate(log_ratios)
        if not math.isfinite(estimate.error):
            return None
        size, shift = abs(estimate.centre), doubt * estimate.error
        for pairs in range(len(log_ratios) + 1, 201):
            error = estimate.error * math.sqrt(len(log_ratios) / pairs)
            expected = (
                Estimate(centre, error, pairs * 3 // 4 + 1) for centre in (max(0, size - shift), size + shift)
            )
            if any(self._verdict(guess, pairs) != "unsure" for guess in expected):
                return pairs
        return None
