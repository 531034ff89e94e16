"""Different results are a finding, and results that vary by themselves are not."""

import pytest
from conftest import PATCH

from jaxperf.judge.agreement import agreement


def array(*values):
    return f"float32[{len(values)}]", list(values)


@pytest.mark.parametrize(
    ("base", "head", "differs"),
    [
        ([array(1, 2)] * 2, [array(1, 2.0001)] * 2, False),
        ([array(1, 2)] * 2, [array(1, 3)] * 2, True),
        ([array(1, 2)] * 2, [array(1, float("nan"))] * 2, True),
        ([array(1, float("-inf"))] * 2, [array(1, float("-inf"))] * 2, False),
        ([array(1, 2)] * 2, [array(1, 2, 3)] * 2, True),
        ([array(1, 2), array(1, 5)], [array(1, 3)] * 2, None),
        ([("float64[]", [1.0001]), ("float64[]", [1.0002])], [("float64[]", [3.0])] * 2, None),
        ([array(1, 2)], [array(1, 3)], None),
    ],
)
def test_only_what_repeats_on_both_sides_is_compared(base, head, differs):
    assert agreement([({"0": a}, {"0": b}) for a, b in zip(base, head, strict=True)]).differs is differs


def test_different_results_show_everywhere_and_fail_a_strict_comparison(workspace):
    source = """
        import os, random, time
        def time_changed(): return time.sleep(0.002) or (random.random(), 2 + ("SLOW" in os.environ))
        def time_random(): return time.sleep(0.002) or random.random()
    """
    workspace.write("b.py", source)
    words = ("0.4.31", "0.4.31", "--suite", "b.py", "--head-env", "SLOW=1", "--threshold", 3, "--watch", 0)
    rows = workspace.results(*words, "--markdown", "out.md")
    assert {name: row["outputs_differ"] for name, row in rows.items()} == {
        "b.time_changed": True,
        "b.time_random": None,
    }
    assert "outputs differ in 1" in (workspace.path / "out.md").read_text().splitlines()[0]
    assert (
        "2 same (threshold 3.00x); outputs differ in 1"
        in workspace.run("compare", *words, "--strict", code=1).stdout
    )


def test_a_result_that_is_not_finite_in_only_one_of_heads_processes_fails(workspace, elsewhere):
    source = f"""
        import os, time
        with open({str(elsewhere / "count")!r}, "a") as count:
            count.write("x" * ("SLOW" in os.environ and "JAXPERF_REHEARSAL" not in os.environ))
            is_broken = "SLOW" in os.environ and count.tell() == 2
        def time_step(): return time.sleep(0.002) or float("nan" if is_broken else 1)
    """
    workspace.write("b.py", source)
    (row,) = workspace.results(
        "0.4.31", "0.4.31", "--suite", "b.py", "--head-env", "SLOW=1", "--watch", 0, code=2
    ).values()
    assert "inf or nan in 1 of 2 processes" in row["notes"][0]


def test_tune_recommends_no_release_that_computes_other_values(workspace):
    workspace.write(
        "b.py",
        PATCH + "import time\ndef time_step(): return time.sleep(0.002 if PATCH == 9 else 0.05) or PATCH",
    )
    found = workspace.json("tune", "0.4.8,0.4.9", "--suite", "b.py")
    assert found["best"]["jax"] == "0.4.8"
    assert (found["ranking"][0]["jax"], found["ranking"][0]["changes_results"]) == ("0.4.9", True)
