"""Peak memory depends on the program, and not on how many pages of a library the system happened to map."""

from dataclasses import replace

import pytest
from conftest import REPOSITORY

from jaxperf.dashboard.site import write_site
from jaxperf.history.series import History
from jaxperf.records import store
from jaxperf.records.model import FORMAT

# Head maps every page of jaxlib, which is the most that a full page cache could do.
MAPS_THE_LIBRARY = """
import ctypes, os
import jax
for line in open("/proc/self/maps"):
    if "jaxlib" in line and line.split()[1][0] == "r" and "WARM" in os.environ:
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        for page in range(start, end, 4096):
            ctypes.string_at(page, 1)
"""
BRIEF_PEAK = 'len(b"x" * 300_000_000)'
PROGRAMS = {
    "a script": f"{BRIEF_PEAK}\n{MAPS_THE_LIBRARY}",
    "run()": f"{MAPS_THE_LIBRARY}\ndef run():\n    return {BRIEF_PEAK}",
    "asv": f"{MAPS_THE_LIBRARY}\ndef peakmem_a():\n    return {BRIEF_PEAK}",
    "the harness": f"""{MAPS_THE_LIBRARY}
from jaxperf.probe.harness import PeakMemory
from jaxperf.workloads import Workload
class Brief(PeakMemory):
    def workload(self):
        return Workload(lambda: {BRIEF_PEAK}, (), lambda result: None)
""",
}


@pytest.mark.parametrize(
    "form",
    [*list(PROGRAMS)[:1], *(pytest.param(form, marks=pytest.mark.thorough) for form in list(PROGRAMS)[1:])],
)
def test_a_brief_peak_counts_and_the_pages_of_a_library_do_not(workspace, form):
    workspace.write("p.py", PROGRAMS[form])
    words = ("0.4.33", "0.4.33", "--suite", "p.py", "-b", "peak", "--head-env", "WARM=1")
    (result,) = workspace.results(*words).values()
    assert result["ratio"] == pytest.approx(1, abs=0.01)
    assert 300e6 < result["base"] < 400e6


def test_shared_memory_and_a_mapped_data_file_count(in_release):
    code = """
        import mmap, tempfile
        from jaxperf.probe.runtime import peak_memory
        file, maps = tempfile.TemporaryFile(), []
        file.truncate(50_000_000)
        for descriptor in (-1, file.fileno()):
            before = peak_memory()
            maps.append(mmap.mmap(descriptor, 50_000_000))
            sum(maps[-1][page] for page in range(0, 50_000_000, 4096))
            print(peak_memory() - before)
    """
    assert list(map(int, in_release("0.4.33", code).split())) == pytest.approx([50e6, 50e6], rel=0.05)


def test_peaks_that_counted_libraries_keep_their_curve_and_the_break_is_marked(tmp_path):
    old = store.load(next((REPOSITORY / "tests/frozen/format-3").glob("*-sweep-*")))
    benchmarks = tuple(replace(info, without_libraries=True) for info in old.benchmarks)
    new = replace(old, benchmarks=benchmarks, created=store.now(), format=FORMAT)
    [series] = History([old, store.load(store.save(new, tmp_path / "results"))]).all_series()
    curve = next(iter(series.curves.values()))
    assert [one.benchmark.without_libraries for one in (curve, *curve.earlier)] == [True, False]
    write_site([series], tmp_path / "site")
    assert (
        "the way of measuring memory had changed"
        in next(tmp_path.glob("site/*/benchmarks/*.html")).read_text()
    )
