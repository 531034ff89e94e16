"""A patch is written only if a whole run gives the same results with it."""

import json
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from jaxperf.explain.advice import source
from jaxperf.explain.advice.pitfalls.donation import _donating
from jaxperf.explain.advice.pitfalls.lists import _through_numpy
from jaxperf.explain.advice.source import Module
from jaxperf.judge.agreement import effects_agree
from jaxperf.probe.witness.frozen import _Snapshot

JAX = "0.4.38"
IMPORTS = "import jax, jax.numpy as jnp, numpy as np\n"
SPOILED = {
    "`table` changes during the run": """
        table, pick, x = np.ones((1200, 1200)), jax.jit(lambda table, x: table[3, 7] + x), 0.0
        for i in range(300):
            if i == 290:
                table[3, 7] = 5
            x = pick(table, x)
        np.save("out.npy", x)
    """,
    "`SETTINGS['rate']` changes during the run": """
        SETTINGS = dict(rate=0.01)
        def decay(settings, key): settings[key] *= 0.5
        def update(w):
            g = jnp.clip(jnp.tanh(w) + 0.01 * w, -1, 1) * 0.5 + jnp.sin(w) * 0.5
            return w - SETTINGS["rate"] * g
        w = jnp.ones(8)
        for i in range(3000):
            w = update(w)
            if i == 2900: decay(SETTINGS, "rate")
        print("done")
    """,
    "`Config.scale` changes during the run": """
        class Config: scale = 1.0
        calls = iter(range(10**9))
        def smooth(w):
            for _ in range(5):
                w = jnp.tanh(w) * Config.scale + 0.1
            return w
        def run(w=jnp.ones(8)):
            if next(calls) == 100: setattr(Config, "scale", 1.0001)
            return smooth(w)
    """,
    "changes the file r.db": """
        import itertools, sqlite3
        tick = itertools.count().__next__
        def main(rows=jnp.ones((600, 3))):
            sums = jnp.array([jnp.sum(row) * (1 + (tick() == 577)) for row in rows])
            with sqlite3.connect("r.db") as db:
                db.execute("create table t(x)")
                db.executemany("insert into t values (?)", [(x,) for x in sums.tolist()])
            print("saved")
        main()
    """,
    "changes the file f.pkl": """
        import pickle
        def feature(t):
            x = jnp.sin((t - 1.7e9) * 0.1)
            return jnp.exp(-jnp.tanh(x) * 0.5 + jnp.cos(x) * 0.5) * 1e-3 + x * 1e-3
        def main():
            found = [feature(1.7e9 + np.arange(8.0) + i) for i in range(900)]
            pickle.dump({"large": 1e9, "last": np.asarray(found[-1])}, open("f.pkl", "wb"))
        main()
    """,
    "the program fails with the rewrite": """
        @jax.jit
        def put(buffer, i):
            return buffer.at[i].set(1.0)
        buffer = first = jnp.zeros(8_000_000)
        for i in range(60):
            buffer = put(buffer, i)
        print(float(first.sum()))
    """,
}
IN_CI = ("`table` changes during the run", "changes the file r.db")
LONG_LOOP = """
    import logging, time
    def update(w):
        return w - 0.001 * (jnp.clip(jnp.tanh(w) + 0.01 * w, -1, 1) * 0.5 + jnp.sin(w) * 0.5)
    w, started = jnp.asarray(np.random.default_rng().random(8)), time.perf_counter()
    for step in range({passes}):
        w = update(w)
    logging.warning("took %s s", time.perf_counter() - started)
    np.savez("w.npz", w=w)
"""


def explained(workspace, program, *words):
    workspace.write("p.py", IMPORTS + textwrap.dedent(program))
    said = workspace.run("explain", JAX, "--suite", "p.py", "--json", "found.json", *words).stdout
    has_patch = (workspace.path / "jaxperf-explain/advice.patch").exists()
    return json.loads((workspace.path / "found.json").read_text()), " ".join(said.split()), has_patch


@pytest.mark.parametrize(
    "reason", [one if one in IN_CI else pytest.param(one, marks=pytest.mark.thorough) for one in SPOILED]
)
def test_a_cure_that_changes_the_results_is_ruled_out(workspace, reason):
    found, said, has_patch = explained(workspace, SPOILED[reason])
    assert reason in said and "knows no cure" not in said
    assert (found["advice"], has_patch) == ([], False)


@pytest.mark.thorough
def test_a_scan_whose_counter_overflows_is_not_tried_although_nothing_is_printed_of_its_state(workspace):
    program = """
        x = jnp.ones(8)
        for i in range(3000):
            x = x + 1e-3 * jnp.sin(x) * jnp.cos(x) + i * i * i * 1e-12
        print("done")
    """
    found, said, has_patch = explained(workspace, program)
    assert (found["advice"][0]["kind"], has_patch) == ("loop", False)
    assert "Not measured" in said


@pytest.mark.thorough
def test_a_script_that_does_not_end_in_time_gets_no_patch_that_freezes_a_value(workspace):
    found, said, has_patch = explained(workspace, LONG_LOOP.format(passes=10**8), "--budget", 10)
    assert (found["advice"][0]["kind"], has_patch) == ("eager", False)
    assert "Later passes were not compared" in said and "may change later in the loop" in said


@pytest.mark.thorough
def test_a_long_script_gets_its_patch_in_spite_of_printed_times_and_unseeded_draws(workspace):
    _, said, has_patch = explained(workspace, LONG_LOOP.format(passes=20_000))
    assert has_patch and "with the same results" in said


def test_every_element_is_compared_and_only_rounding_is_forgiven(in_release):
    printed = in_release(
        JAX,
        """
        import json, numpy as np
        from jaxperf.probe.witness.effects import EffectLog
        def effects(value):
            (log := EffectLog()).take_value("returns", "", value)
            return list(log.effects())
        large = np.random.default_rng(0).normal(size=500_000).astype("float32")
        def changed(**places):
            copy = large.copy()
            for place, by in places.items():
                copy[int(place[1:])] += by
            return copy
        pairs = {
            "rounding": (large, np.nextafter(large, np.float32(9))),
            "key order": ({"a": 1.0, "b": 2}, {"b": 2, "a": 1.0}),
            "one element": (large, changed(_123457=0.1)),
            "one nan": (large, changed(_7=np.nan)),
            "reordered": (large, large[::-1]),
            "beside a large value": (np.array([1e6, 0.776]), np.array([1e6, 0.093])),
            "an integer": (np.arange(10**6, 10**6 + 9), np.arange(10**6, 10**6 + 9) + 1),
            "a dtype": (np.ones(3), np.ones(3, "float32")),
            "a text": ((1.0, "converged"), (1.0, "diverged")),
            "a late item": ([(i, "x") for i in range(300)], [(i % 299, "x") for i in range(300)]),
        }
        print(json.dumps({name: list(map(effects, pair)) for name, pair in pairs.items()}))
    """,
    )
    agreeing = [name for name, sides in json.loads(printed).items() if all(map(effects_agree, *sides))]
    assert agreeing == ["rounding", "key order"]


def test_a_frozen_array_is_watched_even_if_python_has_no_buffer_for_its_dtype():
    variables = {"days": np.arange(3).astype("datetime64[D]")}
    first = _Snapshot(variables, set())
    assert first.first_change(_Snapshot(variables, set())) == ""
    variables["days"][1] += np.timedelta64(1, "D")
    assert first.first_change(_Snapshot(variables, set())) == "days"


def test_a_jit_with_empty_brackets_gets_its_donation():
    module = Module("cell", "import functools, jax\n@jax.jit()\ndef put(x): ...")
    splices = _donating(
        SimpleNamespace(module=lambda file: module), {"made_at": ("cell", 2)}, "donate_argnums=0"
    )
    assert "@functools.partial(jax.jit, donate_argnums=0)()" in source.rewritten(splices)["cell"]


def test_a_list_that_goes_through_numpy_keeps_the_error_of_a_large_integer(workspace, in_release):
    path = workspace.write(
        "p.py", "import jax.numpy as jnp\ndef top(ids):\n    return jnp.array(ids).max()\n"
    )
    module = Module(str(path))
    call = module.tree.body[1].body[0].value.func.value
    patched = source.rewritten(_through_numpy(module, call.args))[str(path)]
    trial = "print(top([7, 2**31 - 1]))\ntry: top([7, 2**31])\nexcept OverflowError: print('refused')"
    for text in (path.read_text(), patched):
        assert in_release(JAX, text + trial).split() == [str(2**31 - 1), "refused"]
