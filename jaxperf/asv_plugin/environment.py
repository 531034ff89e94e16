"""An asv environment in which installing a commit switches to that release's cached environment."""

import atexit
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment
from asv.runner import BENCHMARK_RUN_SCRIPT

from jaxperf.asv_plugin.first_use import as_user_error
from jaxperf.asv_plugin.forks import LAUNCHER, Forks
from jaxperf.asv_plugin.repo import release_named
from jaxperf.measure.local_executor import with_programs
from jaxperf.measure.parents import can_fork
from jaxperf.options import Options
from jaxperf.progress import log
from jaxperf.project import project_from
from jaxperf.targets.environments.variables import ONE_BLAS_THREAD_NOTE
from jaxperf.targets.preparing import Target, prepare
from jaxperf.targets.reader import SpecReader

# Per process, as asv pickles environments. The leases keep the installed release from being evicted.
_prepared: dict[tuple[str, str], Target] = {}
_leases = ExitStack()
_forks = Forks()
atexit.register(_leases.close)
atexit.register(_forks.close)


def environment_name(device: str, size: str) -> str:
    """The same for every release, because asv compares and plots by this name."""
    return "-".join(["jaxperf", *(part for part in (device, size) if part not in ("cpu", "default"))])


def curve_variables(device: str, size: str) -> dict[str, str]:
    """asv's pages ignore an environment's name. Without these they would average devices and sizes."""
    chosen = {"JAXPERF_DEVICE": device, "JAXPERF_SIZE": size}
    return {name: value for name, value in chosen.items() if value not in ("cpu", "default")}


class ReleaseEnvironment(Environment):
    tool_name = "jaxperf"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        if requirements:
            raise util.UserError('List extra packages under "jaxperf": {"with": [...]}, not under "matrix".')
        with as_user_error():
            project = project_from(vars(conf))
        variables = {name: value for (_, name), value in tagged_env_vars.items()}
        with as_user_error():
            self._settings = Options(
                device=project.device, size=project.size, extras=project.extras, env=variables
            )
        # On disk, because with -j asv installs in a child process. Private, because two runs may overlap.
        self._installed = Path(tempfile.mkdtemp(prefix="jaxperf-asv-"), "installed")
        atexit.register(shutil.rmtree, self._installed.parent, ignore_errors=True)
        self._requirements = requirements  # asv reads this before it sets it.
        super().__init__(conf, f"{sys.version_info.major}.{sys.version_info.minor}", {}, tagged_env_vars)

    @classmethod
    def matches(cls, python: str) -> bool:
        return True

    @property
    def name(self) -> str:
        settings = self._settings
        variables = (name + value for name, value in sorted(settings.env.items()))
        return str(
            util.sanitize_filename("-".join([environment_name(settings.device, settings.size), *variables]))
        )

    @property
    def env_vars(self) -> dict[str, str]:
        return {**self._settings.env, **curve_variables(self._settings.device, self._settings.size)}

    @property
    def installed_commit_hash(self) -> str | None:
        return self._installed.read_text() if self._installed.exists() else None

    def create(self) -> None:
        """There is nothing to make until a release is named."""

    def _target(self, commit_hash: str) -> Target:
        if (self.name, commit_hash) not in _prepared:
            _leases.close()
            _prepared.clear()
            with as_user_error():
                specs = SpecReader(self._settings).specs(release_named(commit_hash).version)
                target = prepare(specs, _leases)[0]
            for note in set(target.info.notes) - {ONE_BLAS_THREAD_NOTE}:
                log.warning(note)
            _prepared[self.name, commit_hash] = with_programs(target, specs[0], self._installed.parent)
        return _prepared[self.name, commit_hash]

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self._installed.unlink(missing_ok=True)
        self._target(commit_hash)
        self._installed.write_text(commit_hash)

    def run(self, args: list[str], **options: Any) -> Any:
        commit_hash = self.installed_commit_hash
        if not commit_hash:
            raise util.UserError("No JAX release is installed. Name one, as in `asv run 0.4.9`.")
        target = self._target(commit_hash)
        for_asv = {"ASV_COMMIT": commit_hash, "ASV_PYTHONPATH": target.variables["PYTHONPATH"]}
        options["env"] = target.variables | self._global_env_vars | for_asv
        if args[:2] == [BENCHMARK_RUN_SCRIPT, "run"] and can_fork(target.variables):
            forked = _forks.run(target.python, options["env"], args, options["cwd"], options["timeout"])
            if forked:
                return forked
        launcher = ["-m", LAUNCHER] if args[0] == BENCHMARK_RUN_SCRIPT else []
        return util.check_output([str(target.python), "-P", *launcher, *args], **options)
