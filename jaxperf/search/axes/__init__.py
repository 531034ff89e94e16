"""The things that can change along a search or a history, one module each."""

from jaxperf.search.axes.axis import Axis
from jaxperf.search.axes.commits import Commits
from jaxperf.search.axes.environments import Environments
from jaxperf.search.axes.jax_releases import JaxReleases
from jaxperf.search.axes.library_releases import LibraryReleases
from jaxperf.search.axes.one_environment import OneEnvironment
from jaxperf.search.axes.tracked_branch import TrackedBranch
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Spec

# The first that accepts a question takes it.
AXES: tuple[type[Axis], ...] = (
    OneEnvironment,
    Environments,
    Commits,
    TrackedBranch,
    LibraryReleases,
    JaxReleases,
)


def axis_between(good: Spec, bad: Spec, reader: SpecReader) -> Axis | None:
    return next(filter(None, (kind.between(good, bad, reader) for kind in AXES)), None)


def axis_spelled(text: str, reader: SpecReader) -> Axis:
    """For `run`. What no other axis accepts is taken for releases of JAX, whose errors say how to spell them."""
    return next(filter(None, (kind.spelled(text, reader) for kind in AXES)))
