"""The workload library and its harness, on the oldest release and a new one."""

import json

import pytest

OLD, NEW = "0.4.8", "0.12.1"
on_both = pytest.mark.parametrize("release", [OLD, NEW])


def test_benchmarks_have_the_same_versions_and_parameters_on_every_release_and_python(in_release):
    code = """
        import json, os
        from asv_runner.discovery import disc_benchmarks
        found = disc_benchmarks(os.path.abspath("benchmarks"))
        print(json.dumps({benchmark.name: [benchmark.version, benchmark.params] for benchmark in found}))
    """
    old, new = (json.loads(in_release(release, code)) for release in (OLD, NEW))
    assert "indexing.RowIteration.time_call" in old
    assert old == new


def test_checks_accept_the_right_result_and_reject_wrong_ones(in_release):
    code = """
        import json, jax, numpy as np
        from jaxperf.workloads import em
        from jaxperf.workloads import gradients
        from jaxperf.workloads import indexing
        from jaxperf.workloads import loops
        from jaxperf.workloads import sampling
        from jaxperf.workloads import training

        def accepts(workload, result):
            try:
                workload.check(result)
            except AssertionError:
                return False
            return True

        spoilers = [lambda x: x, lambda x: 3 * x + 1, lambda x: x * np.nan, lambda x: np.stack([x, x])]
        verdicts = []
        for workload in [
            indexing.iterate_rows("eager"),
            training.convert_lists("np.array", 2),
            gradients.fit_line("numpy_inputs", 200),
            sampling.split_then_normal("jit", 30, 20),
            em.updates("jit", 1000, 2),
            loops.scan_gradient(3, 100),
        ]:
            result = jax.device_get(workload.run(*workload.args))
            verdicts.append([accepts(workload, jax.tree_util.tree_map(f, result)) for f in spoilers])

        epoch = training.epoch("jit_numpy", 64)
        draws = sampling.split_then_normal("jit", 3000, 20)
        same_key_every_round = [draws.run(*draws.args)[0]] * 20
        print(json.dumps([verdicts, accepts(epoch, epoch.args[1]), accepts(draws, same_key_every_round)]))
    """
    verdicts, untrained, reused_key = json.loads(in_release(OLD, code))
    assert verdicts == [[True, False, False, False]] * 6
    assert not untrained
    assert not reused_key


def test_a_wrong_result_fails_each_kind_of_benchmark_and_a_missing_feature_skips_it(in_release):
    code = """
        from jaxperf.probe.harness import Counted
        from jaxperf.probe.harness import PeakMemory
        from jaxperf.probe.harness import Timed
        from jaxperf.workloads.workload import Workload
        from jaxperf.workloads.workload import close_to

        def wrong(self):
            return Workload(lambda: 1.0, (), close_to(2.0))

        def missing(self):
            raise NotImplementedError("too old")

        for workload in (wrong, missing):
            for base, method in [(Timed, "setup"), (Counted, "track_count"), (PeakMemory, "track_peak_memory")]:
                benchmark = type("Case", (base,), {"workload": workload, "count": lambda *_: 1})()
                try:
                    getattr(benchmark, method)()
                except Exception as error:
                    print(type(error).__name__)
    """
    skips = ["NotImplementedError", "SkipNotImplemented", "SkipNotImplemented"]
    assert in_release(OLD, code).split() == ["AssertionError"] * 3 + skips


@on_both
def test_first_calls_compile_every_time_and_other_calls_never(in_release, release):
    code = """
        import json
        from benchmarks import compilation, gradients, training
        from jaxperf.probe.counting import compilations

        counts = {}
        for benchmark, *params in [
            (compilation.Deep(), "trace"),
            (compilation.Deep(), "lower"),
            (compilation.Deep(), "compile"),
            (gradients.MatrixProduct(), "first_call"),
            (gradients.MatrixProduct(), "dispatch"),
            (gradients.MatrixProduct(), "blocked"),
            (training.FirstStep(),),
        ]:
            for _ in range(2):
                benchmark.setup(*params)
                counts.setdefault("".join(params) or "step", []).append(compilations(benchmark.time_call))
        print(json.dumps(counts))
    """
    compiling = {name: [1, 1] for name in ("compile", "first_call", "step")}
    others = {name: [0, 0] for name in ("trace", "lower", "dispatch", "blocked")}
    assert json.loads(in_release(release, code)) == compiling | others


@on_both
def test_only_the_trace_phase_traces_and_it_does_so_every_time(in_release, release):
    code = """
        import numpy as np
        from jaxperf.workloads import compilation

        traces = []

        def program(xp, x):
            traces.append(xp)
            return xp.sin(x)

        for phase in ("trace", "lower", "compile"):
            workload = compilation._phase(phase, program, np.ones(3, np.float32))
            for _ in range(2):
                args = workload.fresh_args()
                traces.clear()
                workload.run(*args)
                print(len(traces))
    """
    assert in_release(release, code).split() == ["1", "1", "0", "0", "0", "0"]


def test_python_calls_are_counted_exactly():
    from jaxperf.probe.counting import python_calls

    def descend(depth):
        return depth and descend(abs(depth) - 1)

    assert python_calls(lambda: descend(5)) == 7


def test_the_bridge_gives_the_oldest_release_its_fft_and_lapack_kernels(in_release):
    code = """
        import jax.numpy as jnp, numpy as np

        roots = np.random.default_rng(0).random((3, 6, 6), np.float32)
        matrices = roots @ roots.transpose(0, 2, 1) + np.eye(6, dtype=np.float32)
        for name, compute in {
            "fft": lambda xp: xp.fft.fft(matrices),
            "ifftn": lambda xp: xp.fft.ifftn(matrices),
            "rfft2": lambda xp: xp.fft.rfft2(matrices),
            "irfft": lambda xp: xp.fft.irfft(matrices, 7),
            "cholesky": lambda xp: xp.linalg.cholesky(matrices),
            "qr": lambda xp: abs(xp.linalg.qr(matrices)[0]),
            "svd": lambda xp: xp.linalg.svd(matrices)[1],
            "eigh": lambda xp: xp.linalg.eigh(matrices)[0],
            "eig": lambda xp: np.sort(xp.linalg.eig(matrices)[0].real),
        }.items():
            print(name, np.allclose(compute(jnp), compute(np), atol=1e-3))
    """
    agreement = dict(line.split() for line in in_release(OLD, code).splitlines())
    assert list(agreement.values()) == ["True"] * 9, agreement
