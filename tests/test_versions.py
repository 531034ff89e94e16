import json

import pytest
from packaging.version import Version

from jaxperf.errors import JaxperfError
from jaxperf.targets.jax_sources import read_jax_source
from jaxperf.targets.spec import Released
from jaxperf.targets.versions.catalogue import SHIPPED, Catalogue, catalogue
from jaxperf.targets.versions.release import release_id


@pytest.mark.parametrize(
    "spelling", ["0.4.9", "v0.4.9", "jax-v0.4.9", "jax==0.4.9", " JAX == 0.4.9 ", "jax-0.4.9"]
)
def test_a_version_is_accepted_as_people_write_it(spelling):
    assert catalogue().find(spelling).version == "0.4.9"


def test_short_forms():
    assert catalogue().find("0.5").version == "0.5.0"
    assert Version(catalogue().find("latest").version) >= Version("0.12.1")


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("0.4.32", "jax 0.4.32 was yanked; nearest: 0.4.31 and 0.4.33."),
        ("0.4.39", "nearest: 0.4.38 and 0.5.0."),
        ("0.3.25", "nearest: 0.4.8."),
        ("newest", "is not a jax version"),
    ],
)
def test_an_unknown_version_gets_one_line(spelling, message, workspace):
    errors = workspace.run("compare", spelling, "0.4.9", code=2).stderr
    assert message in errors
    assert errors.count("\n") == 1


def test_ranges_are_in_version_order_not_date_order():
    assert [r.version for r in catalogue().select("0.8.2..0.9.0,0.4.8")] == [
        "0.4.8",
        "0.8.2",
        "0.8.3",
        "0.9.0",
    ]
    with pytest.raises(JaxperfError, match="older release first"):
        catalogue().select("0.5..0.4.9")


def test_a_release_id_is_fixed_and_unique_in_the_part_that_asv_uses():
    assert release_id("0.4.8").startswith("05ec99e4")
    assert len({release.id[:8] for release in catalogue().releases}) == len(catalogue().releases)


def test_a_release_missing_from_the_catalogue_is_resolved_from_the_index_and_then_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPERF_CACHE", str(tmp_path))
    stored = json.loads(SHIPPED.read_text())
    dropped = next(entry for entry in stored["releases"] if entry["version"] == "0.4.37")
    stored["releases"].remove(dropped)
    (stale := tmp_path / "stale.json").write_text(json.dumps(stored))
    found = Catalogue(stale).find("0.4.37")
    assert (found.jaxlib, found.pins["3.11"]) == ("0.4.36", dropped["pins"]["3.11"])
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert Catalogue(stale).find("0.4.37") == found


def test_versions_lists_the_promised_keys(workspace):
    listed = workspace.json("versions")
    first = listed["releases"][0]
    assert listed["schema"] == 1
    expected = {"jax": "0.4.8", "jaxlib": "0.4.13", "python": "3.11", "date": "2023-03-29", "bridged": True}
    assert {key: first[key] for key in expected} == expected


def test_a_jax_and_jaxlib_pair_is_not_a_release():
    assert read_jax_source("jax==0.4.30,jaxlib==0.4.28") == (
        "0.4.30,jaxlib==0.4.28",
        Released("0.4.30", "0.4.28"),
    )
