"""Slow ways to compute something are recognised however they are written."""

import ast
import textwrap

import pytest

from jaxperf.explain.advice import source
from jaxperf.explain.advice.faster_ways import WAYS
from jaxperf.explain.advice.pitfalls.method import _edit, _slow_ways

IMPORTS = "import jax\nimport jax.numpy as jnp\nfrom jax.numpy.linalg import inv\n"


def rewrites(code):
    module = source.Module("cell", IMPORTS + textwrap.dedent(code))
    edits = [_edit(node, found, template) for _, node, found, template in _slow_ways(module)]
    return [source.rewritten(edit.splices)["cell"].splitlines()[-1].strip() for edit in edits]


@pytest.mark.parametrize(
    ("code", "rewritten"),
    [
        ("x = inv(a + b) @ y", "x = jax.numpy.linalg.solve((a + b), y)"),
        ("x = jnp.dot(jnp.linalg.inv(a), y)", "x = jax.numpy.linalg.solve(a, y)"),
        ("k = inv(a)\nx = k.dot(y)", "x = jax.numpy.linalg.solve(a, y)"),
        ("x = jnp.argsort(d - e, axis=1)[:, :5]", "x = jax.lax.top_k(-(d - e), 5)[1]"),
        ("x = jnp.median(A, axis=0)", "x = np.median(A, axis=0)"),
        ("x = jnp.correlate(a, b)", 'x = jax.scipy.signal.fftconvolve(a, b[::-1], mode="valid")'),
        ("x = jnp.correlate(a, b, 'same')", "x = jax.scipy.signal.fftconvolve(a, b[::-1], 'same')"),
        (
            "c = jnp.linalg.cholesky(a)\nx = jnp.linalg.solve(c, y)",
            "x = jax.scipy.linalg.solve_triangular(c, y, lower=True)",
        ),
    ],
)
def test_a_slow_way_gets_its_rewrite(code, rewritten):
    assert rewrites(code)[0] == rewritten


@pytest.mark.parametrize(
    "code",
    [
        "import numpy as np\nx = np.linalg.inv(a) @ y",
        "k = inv(a)\nk = k + 1\nx = k @ y",
        "x = jnp.linalg.svd(a, full_matrices=False)",
        "x = jnp.cumsum(a, axis=1)",
        "a = b\nb = a\nx = a @ y",
    ],
)
def test_other_code_gets_none(code):
    assert rewrites(code) == []


@pytest.mark.parametrize("pattern", [pattern for way in WAYS for pattern in way.rewrites])
def test_every_pattern_matches_its_own_text_and_gives_valid_code(pattern):
    written = pattern.replace("*REST", "more").replace("L := ", "")
    found = rewrites(f"x = {written}")
    assert found and all(ast.parse(one) and "REST" not in one for one in found)
