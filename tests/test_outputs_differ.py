"""Different results are a finding, and results that vary by themselves are not."""

import pytest
from conftest import PATCH

from jaxperf.judge.agreement import agreement, counts_as_finite, printed_agreement
from jaxperf.probe.timing.printing import _said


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


@pytest.mark.parametrize(
    ("base", "head", "differs"),
    [
        (["loss 13.38"] * 2, ["loss 22.38"] * 2, True),
        (["loss 0.1235"] * 2, ["loss 0.1236"] * 2, False),
        (["[3 1 2]"] * 2, ["[3 2 1]"] * 2, True),
        (["count 100000"] * 2, ["count 100001"] * 2, True),
        (["[1. 2.]"] * 2, ["[1.0000001 3.]"] * 2, True),
        (["converged"] * 2, ["diverged"] * 2, True),
        (["error 1.2e-07"] * 2, ["error 3.8e-06"] * 2, False),
        (["1.5 float32"] * 2, ["np.float32(1.5) float32"] * 2, False),
        (["jax 0.4.31 on [CpuDevice(id=0)]"] * 2, ["jax 0.10.2 on [TFRT_CPU_0]"] * 2, None),
        (["{ lambda ; a:f32[3] }"] * 2, ["{ lambda ; a:f32[3] 2 }"] * 2, None),
        (["loss 2.5 in 910 us", "loss 2.5 in 920 us"], ["loss 2.5 in 1.1 ms"] * 2, False),
        (["loss 2.5 in 910 us", "loss 2.5 in 920 us"], ["loss 3.5 in 1.1 ms"] * 2, True),
    ],
)
def test_printed_numbers_get_a_tolerance_and_only_results_count(base, head, differs):
    pairs = [[{"a.py:1": (1, [_said(text, 0)])} for text in pair] for pair in zip(base, head, strict=True)]
    assert printed_agreement(pairs).differs is differs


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


@pytest.mark.parametrize(
    ("base", "head", "fails"),
    [
        ({"mask": "inf", "loss": ""}, {"mask": "inf", "loss": "inf"}, True),
        ({"padding": "nan", "loss": "inf"}, {"padding": "nan", "loss": "nan"}, True),
        ({"mask": "inf"}, {"mask": "inf", "new_loss": "nan"}, True),
        ({"mask": "inf"}, {"renamed_mask": "inf"}, False),
        ({"mask": "inf", "loss": "nan"}, {"mask": "inf", "loss": ""}, False),
    ],
)
def test_only_a_further_inf_or_nan_sets_head_apart(base, head, fails):
    old, new = ({"finite": False, "flaws": flaws} for flaws in (base, head))
    assert (counts_as_finite(old, [new]) and not counts_as_finite(new, [old])) is fails


def test_an_infinite_mask_on_both_sides_does_not_hide_a_nan_on_head(workspace):
    source = """
        import os, numpy as np
        mask = np.array([0.0, -np.inf])
        loss = np.ones(3) * (np.nan if "SLOW" in os.environ else 1.0)
    """
    workspace.write("p.py", source)
    rows = workspace.results("0.4.31", "0.4.31", "--suite", "p.py", "--head-env", "SLOW=1", code=2)
    assert rows["p.total"]["verdict"] == "failed"


@pytest.mark.thorough
def test_tune_recommends_no_release_that_computes_other_values(workspace):
    workspace.write(
        "b.py",
        PATCH + "import time\ndef time_step(): return time.sleep(0.002 if PATCH == 9 else 0.05) or PATCH",
    )
    found = workspace.json("tune", "0.4.8,0.4.9", "--suite", "b.py")
    assert found["best"]["jax"] == "0.4.8"
    assert (found["ranking"][0]["jax"], found["ranking"][0]["changes_results"]) == ("0.4.9", True)
