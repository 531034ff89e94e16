"""Advice on real programs, and the rewrites behind it."""

import ast
import subprocess
import textwrap

import nbformat
import pytest

from jaxperf.explain.advice import source
from jaxperf.explain.advice.purity import Purity
from jaxperf.explain.advice.source import Module
from jaxperf.probe.account import costs

JAX = "0.4.38"
IMPORTS = "import jax, jax.numpy as jnp, numpy as np\n"
CURABLE = {
    "eager": """
        def run(x=jnp.ones(8)):  # Kept.
            for _ in range(20):
                x = x + 0.01 * jnp.sin(x)  # <-
            return x
    """,
    "loop": """
        rows = jnp.arange(60.0).reshape(30, 2)
        def run():
            out = []
            for row in rows:  # <-
                out.append(row @ row)
            return jnp.array(out)
    """,
    "list": """
        values = [0.5] * 20_000
        def run():
            return jnp.array(values)  # <-
    """,
    "transfer": """
        table, pick = np.ones((1200, 1200)), jax.jit(lambda table, x: table[0, 0] + x)
        def run():
            x = 0.0
            for _ in range(10):
                x = pick(table, x)  # <-
            return x
    """,
    "recompilation": """
        def run():
            return jax.jit(lambda x: x + 1)(jnp.ones(3))  # <-
    """,
    "donation": """
        @jax.jit
        def put(buffer, i):
            return buffer.at[i].set(1.0)
        def run():
            buffer = jnp.zeros(8_000_000)
            for i in range(10):
                buffer = put(buffer, i)  # <-
            return buffer
    """,
}
ONLY_NAMED = {
    "fetch": """
        step = jax.jit(lambda x: 0.99 * x)
        def run():
            x = jnp.ones(4)
            while float(x.max()) > 0.1:  # <-
                x = step(x)
            return x
    """,
    "compilation": """
        @jax.jit
        def run(x=jnp.ones(8)):
            for i in range(600):  # <-
                x = jnp.tanh(x[::-1] + x.sum())
            return x
    """,
    "loader": """
        import time
        step = jax.jit(jnp.sum)
        def run():
            for _ in range(5):
                batch = time.sleep(0.005) or np.ones(8)  # <-
                total = step(batch)
            return total
    """,
    "eager": """
        generator = np.random.default_rng(0)
        def run(x=jnp.ones(8)):
            for _ in range(20):
                x = jnp.cos(x) + generator.normal() * jnp.sin(x)  # <-
            return x
    """,
}


def kinds(programs, *in_ci):
    return [kind if kind in in_ci else pytest.param(kind, marks=pytest.mark.thorough) for kind in programs]


def advised(workspace, program, *words):
    text = IMPORTS + textwrap.dedent(program)
    workspace.write("p.py", text)
    found = workspace.json("explain", JAX, "--suite", "p.py", *words)
    assert (workspace.path / "p.py").read_text() == text
    return found, next((number for number, line in enumerate(text.splitlines(), 1) if "# <-" in line), None)


@pytest.mark.parametrize("kind", kinds(CURABLE, "eager"))
def test_a_mechanical_cure_is_measured_and_its_patch_is_faster_with_the_same_results(workspace, kind):
    found, line = advised(workspace, CURABLE[kind])
    first = found["advice"][0]
    assert (first["kind"], first["line"], first["gain"] > 1.1) == (kind, line, True)
    assert first["share"] > 0.3
    workspace.git("init")
    workspace.git("apply", "jaxperf-explain/advice.patch")
    workspace.write("mended.py", (workspace.path / "p.py").read_text())
    workspace.write("p.py", IMPORTS + textwrap.dedent(CURABLE[kind]))
    workspace.write("both.py", "import os\nrun = __import__(os.environ['WHICH']).run")
    sides = ("--base-env", "WHICH=p", "--head-env", "WHICH=mended", "--watch", 0)
    (result,) = workspace.results(JAX, JAX, "--suite", "both.py", "-b", "steady", *sides).values()
    assert (result["verdict"], result["outputs_differ"]) == ("faster", False)


@pytest.mark.parametrize("kind", kinds(ONLY_NAMED, "fetch", "loader", "eager"))
def test_other_pitfalls_are_named_with_no_gain_and_no_patch(workspace, kind):
    found, line = advised(workspace, ONLY_NAMED[kind])
    first = found["advice"][0]
    assert (first["kind"], first["line"], first["gain"], "Not measured" in first["text"]) == (
        kind,
        line,
        None,
        True,
    )
    assert not (workspace.path / "jaxperf-explain").exists()


@pytest.mark.thorough
def test_a_regression_and_a_search_for_settings_both_name_the_pitfall(workspace):
    workspace.write("p.py", IMPORTS + textwrap.dedent(CURABLE["eager"]))
    chosen = ("--suite", "p.py", "-b", "steady")
    for words in (("tune", JAX), ("explain", "0.4.31", "0.4.33")):
        assert workspace.json(*words, *chosen)["advice"][0]["kind"] == "eager", words


def test_a_script_is_accounted_for_whole_and_the_argument_that_changed_is_named(workspace):
    program = """
        f = jax.jit(lambda x, size: x[:size], static_argnums=1)
        for n in range(12):
            f(np.ones(20), n)  # <-
    """
    found, line = advised(workspace, program)
    (advice,) = found["advice"]
    assert (found["name"], found["phase"], advice["line"]) == ("p.total", "compile", line)
    assert "static argument `size`" in advice["text"]


def test_time_that_a_script_is_known_to_spend_shows_in_the_right_parts(workspace):
    program = """
        import time
        time.sleep(0.4)
        jax.jit(lambda x: time.sleep(0.2) or x)(1.0)
    """
    parts = advised(workspace, program)[0]["parts"]
    assert parts["host"] > 0.35 and parts["trace"] > 0.15


def test_operations_are_still_heard_after_jax_has_toggled_its_check_of_nans(workspace):
    program = "with jax.debug_nans(False): pass\n" + textwrap.dedent(ONLY_NAMED["eager"])
    workspace.write("p.py", IMPORTS + program)
    assert [one["kind"] for one in workspace.json("explain", "0.10.2", "--suite", "p.py")["advice"]] == [
        "eager"
    ]


@pytest.mark.thorough
def test_compiled_code_that_returns_a_librarys_class_is_execution_and_is_taken_apart(workspace):
    program = """
        class State:
            def __init__(self, x): self.x = x
        jax.tree_util.register_pytree_node(State, lambda state: ([state.x], None), lambda _, x: State(*x))
        state = State(jnp.cos(jnp.arange(5e4)))
        @jax.jit
        def step(state):
            return State(jnp.sort(state.x))  # <-
        def run():
            return step(state).x
    """
    found, line = advised(workspace, program)
    assert (found["phase"], found["lines"][0]["line"]) == ("execute", line)


def test_a_scripts_list_of_rows_is_the_same_result_as_their_stack(in_release):
    in_release(
        JAX,
        """
        import jax.numpy as jnp
        from jaxperf.probe.timing.results import summarise_variables as summary
        rows = jnp.arange(6.0).reshape(3, 2)
        assert summary({"a": list(rows)}) == summary({"a": rows}) != summary({"a": list(rows + 1)})
    """,
    )


def test_sampling_does_not_crash_a_matrix_product(in_release):
    samples = in_release(
        JAX,
        """
        import jax, numpy as np
        from jaxperf.probe.alarm import alarm
        x, samples = np.ones((256, 256), "float32"), []
        step = jax.jit(jax.grad(lambda w: jax.numpy.tanh(x @ w).sum()))
        with alarm(lambda *_: samples.append(1)) as start:
            start(1e-4, 1e-4)
            for _ in range(400):
                step(x).block_until_ready()
        print(len(samples))
    """,
    )
    assert int(samples) > 100


@pytest.mark.thorough
def test_a_step_whose_result_comes_back_through_other_code_is_not_taken_for_a_loop_over_rows(workspace):
    program = """
        step = jax.jit(lambda weights: [0.99 * layer for layer in weights])
        def limited(weights):
            return [layer / jnp.maximum(1.0, abs(layer).sum() / 10) for layer in weights]  # <-
        weights = [jnp.ones(4)] * 3
        for _ in range(1000):
            moved = step(weights)
            weights = limited(moved)
        print(weights)
    """
    found, line = advised(workspace, program, "--budget", "1")
    assert [(one["kind"], one["line"]) for one in found["advice"]][:1] == [("eager", line)]


def test_a_shown_rewrite_keeps_the_lines_between_its_changes():
    original = b"import a\nfor i in x:\n    y = f(y)\nprint(y)\n"
    splices = [
        source.Splice("/p.py", 9, 19, "def g(y)", original),
        source.Splice("/p.py", 34, 34, "h()\n", original),
    ]
    assert source.in_short(splices).split("\n") == ["- for i in x:", "+ def g(y):", "      y = f(y)", "+ h()"]


def test_an_attribute_is_not_taken_for_a_captured_global_of_the_same_name():
    names = {"table": "large", "scale": 2}
    exec("def step(model): return [scale * row for row in model.table]", names)
    assert costs.captured(names["step"]) == {"scale": 2}


def test_a_notebook_gets_advice_too(workspace):
    cells = [IMPORTS, "rows = jnp.ones((50, 2))\ndef f():\n    return [r @ r for r in rows]", "%timeit f()"]
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))),
        workspace.path / "n.ipynb",
    )
    first = workspace.json("explain", JAX, "--suite", "n.ipynb")["advice"][0]
    # The function returns a list, so no rewrite that makes an array of it can be tried.
    assert (first["kind"], first["source"], first["gain"]) == ("loop", "return [r @ r for r in rows]", None)


def test_a_program_with_no_pitfall_is_told_where_its_time_goes(workspace):
    workspace.write("p.py", IMPORTS + "def run(): return np.sort(np.random.default_rng(0).random(50_000))")
    said = workspace.run("explain", JAX, "--suite", "p.py").stdout
    assert "knows no cure" in said and "largest part is host" in said


@pytest.mark.parametrize(
    ("body", "is_pure"),
    [
        ("return jnp.sin(x).at[0].add(1) + helper(x) * np.pi + SIZE", True),
        ("out = []; out.append(x); return jax.random.normal(x), out", True),
        ("print(x)", False),
        ("return x + np.random.rand()", False),
        ("return x + rng.normal()", False),
        ("return x + noisy(x)", False),
        ("return jax.grad(noisy)(x)", False),
        ("log.append(x)", False),
        ("x['a'] = 1", False),
        ("return x * time.time()", False),
        ("return x + next(counter)", False),
        ("return x * rate", False),
        ("return x * schedule.rate", False),
        ("return x * schedule.size", True),
    ],
)
def test_a_function_with_a_side_effect_or_a_changing_global_gets_no_jit(workspace, body, is_pure):
    text = f"""{IMPORTS}import time
SIZE, log = 3, []
class Schedule:
    def __init__(self): self.rate, self.size = 1, 2
    def step(self): self.rate /= 2
schedule = Schedule()
def helper(x): return x
def noisy(x): print(x); return x
def f(x): {body}
for rate in (1, 2): f(1)
"""
    module = Module(str(workspace.write("p.py", text)))
    (function,) = (node for node in module.tree.body if getattr(node, "name", "") == "f")
    assert Purity([module]).holds(module, function, is_kept=True) == is_pure


@pytest.mark.parametrize(("start", "ending", "last"), [("", "\n", "\n"), ("\ufeff", "\r\n", "")])
def test_a_patch_keeps_comments_layout_and_line_endings(workspace, start, ending, last):
    def saved(*lines):
        return (start + ending.join(lines) + last).encode()

    path = workspace.write("my code.py", saved("import jax.numpy as jnp", "é = jnp.array( values )  # Größe"))
    module = Module(str(path))
    (call,) = module.at(2, ast.Call)
    numpy, imports = module.name_for("numpy")
    patch = source.patch(
        [*imports, module.replacing(call.args[0], f"{numpy}.asarray(values)")], workspace.path
    )
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=workspace.path, check=True)
    expected = (
        "import numpy as np",
        "import jax.numpy as jnp",
        "é = jnp.array( np.asarray(values) )  # Größe",
    )
    assert path.read_bytes() == saved(*expected)
