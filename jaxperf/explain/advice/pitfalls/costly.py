"""Most compiled work lies in a function that is known to be costly. Its cure changes the results, so none is tried."""

import ast
import re
from collections.abc import Iterator

from jaxperf.explain.advice.reading import Advice, Run, seconds_in
from jaxperf.explain.advice.work import Work, heaviest_work
from jaxperf.probe.inspection.facts import WRITTEN_AS

# Each pattern is for the library's function, the operation that does most of the work, and the user's line.
_WAYS_ROUND = {
    r".*\.VirtualBrownianTree \w*: .*": "VirtualBrownianTree goes down a tree of random numbers in every step. With "
    "fixed steps and no backward pass, UnsafeBrownianPath draws only once a step. Otherwise, raise `tol`.",
    r".* (gumbel|categorical): .*categorical\(.*shape=.*": "categorical draws a random number for every category, "
    "for every sample. For many samples from one distribution, jax.random.choice with p=jax.nn.softmax(logits) draws "
    "only one for each sample.",
    r"numpyro\S* \w+: .*Multinomial.*": "NumPyro makes one draw for each of the `total_count` trials, and counts them. "
    "jax.random.multinomial makes only one draw for each category.",
    r".* (log)?(gamma|beta|dirichlet|poisson|binomial|t|f|chisquare): .*": "This distribution is sampled by rejection, "
    "in a loop for every value. That is far slower than a normal or a uniform draw, so use a distribution that is "
    "made from those if your model allows it.",
    r".* (shuffle|permutation|choice): .*": "A random order is made by sorting the whole array several times. Sample "
    "with replacement, or shuffle once for each epoch, with NumPy.",
    r".* (sort|argsort|lexsort|quantile|percentile|median|unique\w*): .*": "Most of the work is sorting, which XLA "
    "does slowly. Sort less often, use lax.top_k for a few values, or on a CPU, let NumPy sort outside jit.",
    r".* eig(vals)?: .*": "This is the solver for general matrices. For a symmetric matrix, eigh is much faster.",
    r".* (pinv|lstsq): .*": "This takes a full SVD. If the matrix has full rank, solve the system or use a QR "
    "decomposition.",
}
_FIXED_STEPS = (
    "Without a `stepsize_controller`, diffrax takes every step at the size `dt0`. With a PIDController, the "
    "solver takes only as many steps as your tolerance needs."
)

# The distance between neighbouring numbers of float32, relative to their size.
_PRECISION_OF_FLOAT32 = 1.2e-7
_BEYOND_FLOAT32 = (
    "The solver's `rtol` asks for more precision than float32 has, so rounding errors make it take far too many "
    'steps. Call jax.config.update("jax_enable_x64", True) first, or loosen the tolerances.'
)


def _asks_too_much_of_float32(run: Run, work: Work) -> bool:
    written = {trait["what"] for spot in work.spots for trait in spot["traits"]}
    controllers = run.module(work.place[0]).calls_of("diffrax.PIDController")
    tolerances = (word.value for call in controllers for word in call.keywords if word.arg == "rtol")
    numbers = (one.value for one in tolerances if isinstance(one, ast.Constant))
    is_too_fine = any(isinstance(one, float) and 0 < one < _PRECISION_OF_FLOAT32 for one in numbers)
    return is_too_fine and f"{WRITTEN_AS}float32" in written and f"{WRITTEN_AS}float64" not in written


def _has_fixed_steps(run: Run, work: Work) -> bool:
    """Noise needs small steps in any case."""
    module = run.module(work.place[0])
    solves = module.calls_of("diffrax.diffeqsolve")
    options = {word.arg for call in solves for word in call.keywords}
    return bool(solves) and not options & {"stepsize_controller", None} and b"Brownian" not in module.content


def find(run: Run) -> Iterator[Advice]:
    found, executing = heaviest_work(run), seconds_in(run.account["spots"], ["execute"])
    for work in (one for one in found[:1] if one.seconds >= executing / 2):
        line = run.module(work.place[0]).line(work.place[1])
        for pattern, words in _WAYS_ROUND.items():
            if re.fullmatch(pattern, f"{work.within} {work.operation}: {line}"):
                yield Advice("method", work.place, work.seconds, words, spots=work.spots)
                return
    solver = next((one for one in found if one.within.startswith("diffrax.")), None)
    for applies, words in ((_has_fixed_steps, _FIXED_STEPS), (_asks_too_much_of_float32, _BEYOND_FLOAT32)):
        if solver and applies(run, solver):
            seconds = seconds_in(solver.spots, ["execute"])
            yield Advice("method", solver.place, seconds, words, spots=solver.spots)
