"""`explain` reads the programs, and says in words what changed or what is slow inside them."""

import json
import textwrap

import pytest

from jaxperf.explain.largest import _most_changed
from jaxperf.records.model import BenchmarkInfo, Result
from jaxperf.suites.case import Case
from scripts.advice_accuracy import PROGRAMS

JAX = "0.4.38"
IMPORTS = "import os, jax, jax.numpy as jnp, numpy as np\nSLOW = 'SLOW' in os.environ\n"
CHANGES = {
    "A callback to Python was added": """
        @jax.jit
        def run(x=jnp.ones(8)):
            if SLOW:
                jax.debug.callback(lambda x: None, x)  # <-
            return x + 1
    """,
    "The compiled loops are 4 times as long": """
        @jax.jit
        def run(x=jnp.ones(500)):
            return jax.lax.fori_loop(0, 800 if SLOW else 200, lambda _, u: jnp.cos(u), x)  # <-
    """,
    "float32 became float64": """
        jax.config.update("jax_enable_x64", True)
        x = jnp.ones((300, 300), "float32")
        @jax.jit
        def square(x):
            return (x * (np.float64(2) if SLOW else 2)) @ x  # <-
        def run():
            return square(x)
    """,
    "A cond no longer guards work that it could skip before": """
        @jax.jit
        def update(x, is_due):
            heavy = lambda: jnp.tanh(x @ x)  # <-
            return jnp.where(is_due, heavy(), x) if SLOW else jax.lax.cond(is_due, heavy, lambda: x)
        def run(x=jnp.ones((300, 300))):
            return update(x, False)
    """,
    "is compiled again in every call, because the function is made anew each time": """
        kept = jax.jit(lambda x: x + 1)
        def run():
            return (jax.jit(lambda x: x + 1) if SLOW else kept)(1.0)  # <-
    """,
}
INSIDE = {
    "branches": """
        def refine(v):
            return jax.lax.fori_loop(0, 300, lambda _, u: jnp.cos(u), v)
        def treat(v):
            return jax.lax.cond(v[0] > 0.99, refine, lambda u: 2.0 * u, v)  # <-
        treat_all = jax.jit(lambda samples: jax.vmap(treat)(samples))
        samples = jnp.linspace(0, 1, 32_000).reshape(2000, 16)
        def run():
            return treat_all(samples)
    """,
    "method": """
        @jax.jit
        def spread(a):
            return jnp.diag(a @ a.T)  # <-
        a = jnp.linspace(0, 1, 640_000).reshape(800, 800)
        def run():
            return spread(a)
    """,
}


def written(workspace, program):
    text = IMPORTS + textwrap.dedent(program)
    workspace.write("p.py", text)
    return next(number for number, line in enumerate(text.splitlines(), 1) if "# <-" in line)


def first_in_ci(names):
    first, *others = names
    return [first, *(pytest.param(name, marks=pytest.mark.thorough) for name in others)]


@pytest.mark.parametrize("sentence", first_in_ci(CHANGES))
def test_a_change_in_the_program_is_said_in_words_on_its_line_and_no_setting_is_tried(workspace, sentence):
    line = written(workspace, CHANGES[sentence])
    words = ("--suite", "p.py", "-b", "steady", "--head-env", "SLOW=1", "--json", "found.json")
    done = workspace.run("explain", JAX, JAX, *words)
    first = json.loads((workspace.path / "found.json").read_text())["program_changes"][0]
    assert f"{sentence}, at p.py:{line}" in done.stdout
    assert (first["file"], first["line"]) == ("p.py", line)
    assert "Trying" not in done.stderr


@pytest.mark.parametrize("kind", INSIDE)
@pytest.mark.thorough
def test_a_pitfall_inside_compiled_code_is_found_on_its_line_and_its_cure_is_measured(workspace, kind):
    line = written(workspace, INSIDE[kind])
    first = workspace.json("explain", "0.10.2", "--suite", "p.py")["advice"][0]
    assert (first["kind"], first["line"], first["gain"] > 2) == (kind, line, True)


@pytest.mark.thorough
def test_a_cure_within_a_timed_statement_is_compared_by_its_value_and_measured(workspace):
    program = """
        a = jnp.linspace(0, 1, 640_000).reshape(800, 800)
        %timeit a.T
        %timeit jax.scipy.signal.convolve(a[:64, :64], a[:64, :64], mode="same").max()  # <-
    """
    line = written(workspace, program)
    first = workspace.json("explain", "0.10.2", "--suite", "p.py", "-b", "convolve")["advice"][0]
    assert (first["kind"], first["line"], first["gain"] > 2) == ("method", line, True)


@pytest.mark.thorough
def test_callbacks_in_a_loop_are_named_and_no_untried_code_is_shown(workspace):
    program = """
        def note(carry, x):
            jax.debug.callback(lambda x: None, x)  # <-
            return carry + x, None
        run = jax.jit(lambda: jax.lax.scan(note, 0.0, jnp.arange(200.0))[0])
    """
    line = written(workspace, program)
    first = workspace.json("explain", JAX, "--suite", "p.py")["advice"][0]
    assert (first["kind"], first["line"], first["rewrite"]) == ("callback", line, "")


@pytest.mark.thorough
def test_a_script_that_mostly_compiles_gets_the_measured_gain_of_the_cache(workspace):
    program = """
        def spread(x):
            y = jax.scipy.linalg.expm(x) + jnp.linalg.pinv(x) + jax.scipy.special.betainc(2, 3, x)
            return jax.random.gamma(jax.random.PRNGKey(0), 1 + y**2) + jnp.cumsum(jnp.sort(y), 1)
        print(jax.jit(spread)(jnp.eye(8)), jax.jit(jax.vmap(spread))(jnp.eye(6)[None]))  # <-
    """
    written(workspace, program)
    first = workspace.json("explain", "0.10.2", "--suite", "p.py")["advice"][0]
    assert (first["kind"], first["gain"] > 1.3) == ("cache", True)


@pytest.mark.thorough
def test_a_librarys_wrapper_is_named_with_its_way_round(workspace):
    program = """
        import equinox as eqx
        model, x = eqx.nn.MLP(2, 2, 2, 20, key=jax.random.PRNGKey(0)), jnp.ones(2)
        apply = eqx.filter_jit(lambda model, x: model(x))
        def run():
            return apply(model, x)  # <-
    """
    line = written(workspace, program)
    first = workspace.json("explain", "0.10.2", "--suite", "p.py", "--with", "equinox")["advice"][0]
    assert (first["kind"], first["line"], "Flatten the model" in first["text"]) == ("wrapper", line, True)


@pytest.mark.thorough
def test_memory_gets_its_function_and_line_under_a_grad_outside_jit(workspace):
    program = """
        def advance(u, _):
            return jnp.tanh(u) * jnp.cos(u), None  # <-
        @jax.jit
        def total(u):
            return jax.lax.scan(advance if SLOW else jax.checkpoint(advance), u, None, length=60)[0].sum()
        print(jax.grad(total)(jnp.ones(400_000)).sum())
    """
    line = written(workspace, program)
    found = workspace.json("explain", JAX, JAX, "--suite", "p.py", "-b", "peak", "--head-env", "SLOW=1")
    assert found["temporaries"][0]["function"] == "the forward pass of total"
    assert found["lines"][0]["line"] in (line, line + 3)


@pytest.mark.parametrize("release", [JAX, "0.10.2"])
def test_a_traced_program_shows_its_loops_callbacks_and_mapped_branches(workspace, in_release, release):
    program = """
        def refine(v):
            return jax.lax.fori_loop(0, 50, lambda _, u: jnp.cos(u), v)
        def treat(v):
            return jax.lax.cond(v[0] > 0, refine, lambda u: u, v)  # <-
        def whole(x):
            jax.lax.scan(lambda _, row: (jax.debug.callback(print, row), None), None, x)
            return jnp.exp(jax.vmap(treat)(x))
        def one_by_one(x):
            return jax.lax.map(treat, x)
    """
    line = written(workspace, program)
    code = f"""
        import json, runpy, jax, numpy as np
        from jaxperf.probe.inspection.jaxprs import add_program
        from jaxperf.probe.inspection.traits import Traits
        program, found = runpy.run_path({str(workspace.path / "p.py")!r}), []
        for name in ("whole", "one_by_one"):
            add_program(traits := Traits(), name, jax.make_jaxpr(program[name])(np.ones((7, 3))), 1, None, False)
            found.append([(one["kind"], one["line"], one["amount"]) for one in traits.listed()])
        print(json.dumps(found))
    """
    whole, one_by_one = json.loads(in_release(release, code))
    assert ["callback", line + 2, 7] in whole and ["loop", line - 2, 50] in whole
    (mapped,) = (one for one in whole if one[0] == "branch")
    in_the_loop = sum(amount for kind, place, amount in whole if (kind, place) == ("operation", line - 2))
    assert mapped[1] == line and in_the_loop <= mapped[2] < 1.5 * in_the_loop
    assert not [one for one in one_by_one if one[0] == "branch"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("program", "words"),
    [
        (
            """
            draw = jax.jit(lambda key: jax.random.gamma(key, 2.0, (50_000,)))  # <-
            def run():
                return draw(jax.random.PRNGKey(0))
            """,
            "sampled by rejection",
        ),
        (
            """
            def train(x):
                loss = jax.jit(lambda x: sum(jnp.linalg.solve(x[:n, :n], jnp.sort(x[:n])).sum() for n in range(2, 5)))
                return jax.grad(loss)(x)  # <-
            for _ in range(3):
                print(train(jnp.eye(4)))
            """,
            "made anew each time",
        ),
        (
            """
            draw = jax.jit(lambda key: jax.random.categorical(key, jnp.arange(2000.0), shape=(500,)))  # <-
            def run():
                return draw(jax.random.PRNGKey(0))
            """,
            "jax.random.choice",
        ),
        (
            """
            @jax.tree_util.register_pytree_node_class
            class Filter:
                def __init__(self, state):
                    self.state = state
                    self.inverse = np.linalg.inv(np.eye(200))  # <-
                def tree_flatten(self):
                    return (self.state,), None
                @classmethod
                def tree_unflatten(cls, _, children):
                    return cls(*children)
            step, current = jax.jit(lambda one: Filter(one.state + 1)), Filter(jnp.zeros(3))
            for _ in range(500):
                current = step(current)
            """,
            "object.__new__",
        ),
    ],
)
def test_a_costly_function_and_a_few_costly_compilations_are_named(workspace, program, words):
    line = written(workspace, program)
    first = workspace.json("explain", "0.10.2", "--suite", "p.py")["advice"][0]
    assert (first["line"], words in first["text"]) == (line, True)


@pytest.mark.thorough
@pytest.mark.parametrize("name", PROGRAMS["compiled"])
def test_loops_slow_ways_and_switches_are_named_on_their_lines(workspace, name):
    line = written(workspace, program := PROGRAMS["compiled"][name])
    first = workspace.json("explain", "0.10.2", "--suite", "p.py")["advice"][0]
    assert (first["kind"], first["line"]) == (program.partition("# <- ")[2].split()[0], line)


@pytest.mark.parametrize(
    ("calls", "memory", "chosen"),
    [(5, 1.0, "compilation"), (5000, 1.0, "jit"), (5, 3.0, "compilation"), (5, 5.0, "memory")],
)
def test_the_row_that_is_explained_is_the_one_that_matters_to_the_program(calls, memory, chosen):
    def row(name, base, ratio, unit="seconds", **traits):
        verdict = "slower" if ratio > 1 else "same"
        result = Result(name, verdict, unit, ratio, (ratio, ratio), base, base * ratio, 6)
        return result, Case(BenchmarkInfo(name, unit, ""), **traits)

    results, cases = zip(
        row("jit", 25e-6, 20.0, kind="jitted", repeats=calls),
        row("compilation", 1.3, 2.0, kind="part", is_cold=True),
        row("memory", 1e8, memory, "bytes", is_cold=True),
        strict=True,
    )
    assert _most_changed(results, cases).name == chosen
