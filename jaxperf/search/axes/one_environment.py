"""The user's own environment, as the only point of an axis. Each state of it gets a series of its own."""

from jaxperf.records.model import JAX_RELEASES
from jaxperf.search.axes.axis import Axis
from jaxperf.targets.current import CURRENT
from jaxperf.targets.environments.installed import inventory
from jaxperf.targets.reader import SpecReader
from jaxperf.targets.spec import Installed, Spec


class OneEnvironment(Axis):
    @classmethod
    def spelled(cls, text: str, reader: SpecReader) -> Axis | None:
        if text != CURRENT and text not in reader.options.programs:
            return None
        (spec,) = reader.specs(text)
        name = inventory(spec.jax.python).versions["jax"] if isinstance(spec.jax, Installed) else spec.label
        return cls(reader, JAX_RELEASES, [name], [spec])

    def name_of(self, spelling: str) -> str:
        return self.names[0]

    def point(self, name: str, reference: str) -> Spec:
        return self.specs[0]
