import gzip
import json
import shutil
from dataclasses import replace

import pytest
from conftest import PATCH, REPOSITORY

from jaxperf.dashboard.changes import unchecked_jumps
from jaxperf.dashboard.standings import standings_by_study
from jaxperf.errors import JaxperfError
from jaxperf.history.series import History, load_history
from jaxperf.records import store
from jaxperf.records.model import FORMAT, BenchmarkInfo, Machine, Reading, Record, Result, TargetInfo
from jaxperf.targets.environments.machine import model_in

SUITE = f"""{PATCH}
def track_steps():
    return 40 if PATCH == 9 else 10
def track_flat():
    return 5
def track_fails_on_9():
    return 1 / (PATCH != 9)
"""


def record(values, kind="sweep", version="1", machine="m", verdict=None):
    """The first release in `values` is the reference."""
    targets = tuple(TargetInfo(release, release, release, "3.11", release=release) for release in values)
    rounds = {"b": [[Reading((value, value)) for value in values.values()]]}
    results = (Result("b", verdict, "seconds", 2.0, (1.9, 2.1)),) if verdict else ()
    benchmarks = (BenchmarkInfo("b", "seconds", version),)
    return Record(kind, store.now(), Machine(machine, "", "", "", 1, 1), targets, benchmarks, rounds, results)


def values(series):
    return {release: round(point.value, 6) for release, point in series.curves["b"].points.items()}


def test_a_release_measured_on_slower_hardware_joins_through_the_reference():
    (series,) = History([record({"0.5.0": 1, "0.4.9": 2}), record({"0.5.0": 3, "0.4.10": 6})]).all_series()
    assert list(values(series).items()) == [("0.4.9", 2), ("0.4.10", 2), ("0.5.0", 1)]


def test_a_new_reference_joins_through_its_own_point():
    (series,) = History([record({"0.5.0": 1, "0.6.0": 2}), record({"0.6.0": 10, "0.7.0": 20})]).all_series()
    assert values(series)["0.7.0"] == 4


def test_only_a_confirmed_jump_is_a_step():
    sweep = record({"0.5.0": 1, "0.6.0": 2})
    for verdict, count in (("same", 0), ("unsure", 0), ("slower", 1)):
        (series,) = History(
            [sweep, record({"0.5.0": 1, "0.6.0": 2}, "confirmation", verdict=verdict)]
        ).all_series()
        assert len(series.curves["b"].steps) == count


@pytest.mark.parametrize(
    ("inputs", "edited", "steps"), [("", None, 1), ("hash", "2000-01-01", 1), ("hash", "9000-01-01", 0)]
)
def test_a_new_confirmation_joins_a_format_1_sweep_unless_its_imports_were_edited(inputs, edited, steps):
    sweep = record({"0.5.0": 1, "0.6.0": 2})
    assert sweep.benchmarks[0].inputs is None
    check = record({"0.5.0": 1, "0.6.0": 2}, "confirmation", verdict="slower")
    check = replace(check, benchmarks=(replace(check.benchmarks[0], inputs=inputs, edited=edited),))
    (series,) = History([sweep, check]).all_series()
    assert len(series.curves["b"].steps) == steps


def test_a_verdict_that_goes_against_the_points_is_no_step():
    check = record({"0.5.0": 1, "0.6.0": 2}, "confirmation", verdict="slower")
    (series,) = History([record({"0.5.0": 2, "0.6.0": 1}), check]).all_series()
    assert series.curves["b"].steps == []


def test_a_series_names_its_first_hardware_and_lists_the_rest():
    first = record({"0.5.0": 1})
    later = [
        replace(record({"0.5.0": 1, "0.6.0": 2}), machine=replace(first.machine, **change))
        for change in ({"ram": 2}, {"cpu": "other"}, {"cpu": "other", "ram": 2})
    ]
    (series,) = History([first, *later]).all_series()
    assert (series.machine, [other.cpu for other in series.other_hardware]) == (first.machine, ["other"])


def test_two_models_of_one_name_are_other_hardware_and_a_record_without_a_model_is_not():
    first = record({"0.5.0": 1})
    later = [
        replace(
            record({"0.5.0": 1}),
            machine=replace(first.machine, model=model_in(f"cpu family\t: {n}\nmodel\t\t: 2")),
        )
        for n in (26, 25, 26)
    ]
    (series,) = History([first, *later]).all_series()
    kinds = (series.machine, *series.other_hardware)
    assert [kind.model for kind in kinds] == ["family 26 model 2", "family 25 model 2"]


def test_the_overview_counts_large_jumps_until_they_are_checked():
    sweep = record({"0.5.0": 1, "0.6.0": 2, "0.7.0": 2.1, "0.8.0": 1})
    check = record({"0.5.0": 1, "0.6.0": 2}, "confirmation", verdict="same")
    assert [unchecked_jumps(*History(records).all_series()) for records in ([sweep], [sweep, check])] == [
        2,
        1,
    ]


def test_versions_machines_and_comparisons_never_share_a_curve():
    records = [
        record({"0.5.0": 1, "0.6.0": 2}),
        record({"0.5.0": 7}, version="2"),
        record({"0.5.0": 9, "0.7.0": 9}, "comparison", version="2"),
        record({"0.8.0": 3}, machine="other"),
    ]
    assert [values(series) for series in History(records).all_series()] == [{"0.5.0": 7}, {"0.8.0": 3}]


def test_a_newer_format_is_refused(tmp_path):
    store.save(replace(record({"0.5.0": 1}), format=FORMAT + 1), tmp_path)
    with pytest.raises(JaxperfError, match="Upgrade jaxperf"):
        load_history(tmp_path)


@pytest.mark.parametrize(
    "content", [b"", b"junk", gzip.compress(b"[]"), gzip.compress(b'{"format": 1}')[:-4]], ids=range(4)
)
def test_a_damaged_record_is_named_and_the_rest_are_read(tmp_path, content, caplog):
    store.save(record({"0.5.0": 1}), tmp_path)
    (tmp_path / "records/0-sweep-0.json.gz").write_bytes(content)
    assert len(load_history(tmp_path)) == 1
    assert "0-sweep-0.json.gz is not a readable record" in caplog.text


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"created":"2026', '"created":"soon'),
        ('"release":"0.4.31"', '"release":"x y"'),
        ('"samples":[', '"samples":[NaN,'),
        ('"samples":[', '"samples":[-1,'),
    ],
)
def test_a_record_with_an_impossible_value_is_named(tmp_path, good, bad):
    stored = gzip.decompress(
        store.paths(REPOSITORY / "tests/frozen/format-1", "sweep")[0].read_bytes()
    ).decode()
    (path := tmp_path / "0-sweep-0.json.gz").write_bytes(gzip.compress(stored.replace(good, bad).encode()))
    with pytest.raises(store.DamagedRecord, match="0-sweep-0"):
        store.load(path)


def test_a_study_of_a_rate_has_its_fastest_variant_first(workspace):
    source = """
        class Rate:
            params, param_names, study, unit = ["slow", "fast"], ["variant"], "rates", "rows/s"
            def track_rate(self, variant): return 10 if variant == "slow" else 50
    """
    workspace.write("b.py", source)
    (study,) = workspace.json("run", "0.4.8", "--suite", "b.py", "--rounds", 1)["studies"]
    assert [variant["variant"] for variant in study["variants"]] == ["fast", "slow"]
    (standing,) = standings_by_study(load_history(workspace.path / ".asv/results")[0])["rates"]
    assert standing.variants[0].name == "fast"


@pytest.mark.parametrize(
    "path",
    [
        path
        for kind in ("sweep", "confirmation", "comparison")
        for path in store.paths(REPOSITORY / "tests/frozen", kind)
    ],
    ids=lambda path: path.name,
)
def test_frozen_records_of_every_released_format_open_whole(path, tmp_path):
    rewritten = store.save(store.load(path), tmp_path)
    assert json.loads(gzip.decompress(rewritten.read_bytes())) == json.loads(
        gzip.decompress(path.read_bytes())
    )


def test_the_frozen_history_gives_its_steps():
    (series,) = load_history(REPOSITORY / "tests/frozen/format-1")
    step = series.curves["indexing.ScatterAdd.time_call"].steps[0]
    # Its paired comparison gave 66, and the fit weighs the sweep's rounds too.
    assert (step.before, step.after, round(step.ratio)) == ("0.4.31", "0.4.33", 58)


@pytest.mark.thorough
def test_shards_of_a_real_sweep_merge_into_one_history(workspace):
    workspace.write("b.py", SUITE)
    for shard in (1, 2):
        words = ("--suite", "b.py", "--rounds", 1, "--machine", "ci", "--results", f"part{shard}")
        workspace.run("run", "0.4.8..0.4.10", *words, "--shard", f"{shard}/2")
        shutil.copytree(
            workspace.path / f"part{shard}/records", workspace.path / "all/records", dirs_exist_ok=True
        )
    assert sum(len(s.curves) for n in (1, 2) for s in load_history(workspace.path / f"part{n}")) == 3
    (series,) = load_history(workspace.path / "all")
    slower, faster = series.curves["b.track_steps"].steps
    assert (slower.after, slower.ratio, slower.fixed_in, faster.slower) == (
        "0.4.9",
        pytest.approx(4),
        "0.4.10",
        False,
    )
    assert series.curves["b.track_flat"].steps == []
    assert "ZeroDivisionError" in series.curves["b.track_fails_on_9"].points["0.4.9"].reason
    stored = b"".join(gzip.decompress(path.read_bytes()) for path in store.paths(workspace.path / "all"))
    assert bytes(workspace.path) not in stored


def test_a_sweep_under_a_setting_gets_its_own_curves(workspace):
    workspace.write("b.py", "def track_a(): return 1")
    for extra in ([], ["--env", "A=1"]):
        workspace.run("run", "0.4.8", "--suite", "b.py", "--rounds", 1, "--machine", "m", *extra)
    assert [series.machine.name for series in load_history(workspace.path)] == ["m", "m A=1"]


def test_records_are_read_from_a_linked_folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "results").mkdir()
    (tmp_path / "results/records").symlink_to(tmp_path / "elsewhere")
    store.save(record({"0.5.0": 1, "0.4.9": 2}), tmp_path / "results")
    (series,) = load_history(tmp_path / "results")
    assert values(series) == {"0.4.9": 2, "0.5.0": 1}
