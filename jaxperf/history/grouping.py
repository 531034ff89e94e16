"""Decides which records make up one series, and what each series is called."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from jaxperf.privacy import HIDDEN, is_same_key
from jaxperf.records.masking import masked
from jaxperf.records.model import JAX_RELEASES, AxisInfo, Record, setup_key


@dataclass(frozen=True)
class SeriesKey:
    machine: str
    device: str
    size: str
    axis: AxisInfo = JAX_RELEASES
    setup: str = ""

    def continues(self, stored: "SeriesKey") -> bool:
        """Whether it is the stored key, or what that becomes once its private values are hidden."""
        if stored.setup == self.setup or not is_same_key(stored.setup, self.setup):
            return stored == self
        is_same_machine = stored.machine.partition("=")[0] == self.machine.partition("=")[0]
        return is_same_machine and replace(stored, machine=self.machine, setup=self.setup) == self


def group(records: Iterable[Record]) -> dict[SeriesKey, list[Record]]:
    """Sort records, given oldest first, into their series, and hide their private values."""
    history = [record for record in records if record.kind != "comparison"]

    def place(record: Record) -> tuple[str, str, str]:
        return record.machine.name, record.targets[0].device, record.size

    # Format 1 had one series for each place. It stays whole, and goes on under the set-up that it last had.
    last_unkeyed = {place(record): record.targets[0] for record in history if record.setup is None}
    grouped: dict[SeriesKey, list[Record]] = defaultdict(list)
    for record in history:
        if (setup := record.setup) is None:
            setup = setup_key(last_unkeyed[place(record)].extras, last_unkeyed[place(record)].variables)
        shown = masked(replace(record, setup=setup))
        grouped[SeriesKey(*place(shown), shown.axis, shown.setup or "")].append(shown)
    return {key: found for key, found in grouped.items() if any(record.kind == "sweep" for record in found)}


def names(grouped: Mapping[SeriesKey, Sequence[Record]]) -> dict[SeriesKey, str]:
    """The first series of JAX's releases on a machine has the machine's name, and later ones say how they differ.

    A name depends only on older series, so it stays as the history grows.
    """
    found: dict[SeriesKey, str] = {}
    for key, records in grouped.items():
        target, axis = records[0].targets[0], key.axis
        name = key.machine
        for variable, value in (item for record in records for item in record.targets[0].variables.items()):
            name = name.replace(f" {variable}={HIDDEN}", f" {variable}={value}")  # Made public by the user.
        name += f" {axis.package} {axis.kind}s" if axis != JAX_RELEASES else ""
        name += f" on jax {target.jax}" if axis.package != "jax" else ""
        taken = {other for like, other in found.items() if (like.device, like.size) == (key.device, key.size)}
        choices = [
            name,
            f"{name} with {' '.join(target.extras)}" if target.extras else name,
            f"{name} {key.setup[:6]}",
        ]
        found[key] = next(choice for choice in choices if choice not in taken)
    return found
