"""What `reduce` shrinks, and the file that it becomes."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

_MAIN = """

if __name__ == "__main__":
    arguments, seconds = setup(), []
    for _ in range({calls}):
        started = time.perf_counter()
        jax.block_until_ready(run(*arguments))
        seconds.append(time.perf_counter() - started)
    print(f"jax {{jax.__version__}}, jaxlib {{jaxlib.__version__}}: {what} {{1000 * min(seconds):.3f}} ms")
"""


@dataclass(frozen=True)
class Type:
    dtype: str
    shape: tuple[int, ...]

    @property
    def jnp(self) -> str:
        return "bool" if self.dtype == "bool" else f"jnp.{self.dtype}"


class Reproducer(Protocol):
    @property
    def size(self) -> int:
        """How many operations it has, or how many distinct calls."""

    def source(self, title: str, first_call: bool) -> str:
        """The text of its Python file. Raises Inexpressible if plain JAX cannot say it."""

    def shrunk(self, holds: Callable[[Self], bool]) -> Self:
        """The least that was reached by changes after which it still `holds`."""

    def with_made_up_constants(self) -> Self:
        """The same program, with none of the numbers that may be private."""

    def starts(self) -> Iterable[Self]:
        """Ways to run it on made-up inputs, the most faithful first."""


class Inexpressible(Exception):
    pass


def made_up(kind: Type, on_host: bool = False) -> str:
    """An array with nothing of the user's in it but its shape and type."""
    shape = kind.shape
    if kind.dtype == "key":
        return f"jax.random.split(jax.random.key(0), {shape})" if shape else "jax.random.key(0)"
    if kind.dtype.startswith(("int", "uint", "bool")):
        values = f"rng.integers(0, {2 if kind.dtype == 'bool' else 16}, {shape})"
    else:
        values = f"rng.uniform(0.1, 0.9, {shape})"
    return f"{'np' if on_host else 'jnp'}.asarray({values}, {kind.jnp})"


def made_up_number(value: float, sizes: Collection[int]) -> float:
    """Cut a constant down to its first digit. Masks, limits and the sizes of arrays stay, as a program needs them."""
    if isinstance(value, int):
        size = abs(value)
        if size in sizes or size + 1 in sizes or 1 in (size.bit_count(), (size + 1).bit_count()):
            return value
        return (-1 if value < 0 else 1) * int(str(size)[0]) * int(10 ** (len(str(size)) - 1))
    if not math.isfinite(value):
        return value
    digits, _, exponent = f"{value:.5e}".partition("e")  # In float32, 1e-05 is 9.99999974e-06.
    return float(f"{digits.partition('.')[0]}e{exponent}")


def file_text(title: str, inputs: Sequence[str], types: Iterable[Type], run: str, first_call: bool) -> str:
    imports = "import time\n\nimport jax\nimport jax.numpy as jnp\nimport jaxlib\nimport numpy as np\n"
    imports += "from jax import lax\n" * ("lax." in run)
    if any(kind.dtype.endswith(("float64", "int64", "complex128")) for kind in types):
        imports += '\njax.config.update("jax_enable_x64", True)\n'
    made = "".join(f"        {one},\n" for one in inputs)
    setup = f"    rng = np.random.default_rng(0)\n    return (\n{made}    )" if inputs else "    return ()"
    main = _MAIN.format(calls=1 if first_call else 10, what="first call" if first_call else "one call")
    return f'"""{title}"""\n\n{imports}\n\ndef setup():\n{setup}\n\n\n{run}\n{main}'


def without_parts(count: Callable[[], int], remove: Callable[[int, int], None]) -> None:
    """Delta debugging: try to remove each half, then each quarter, and so on."""
    length = max(1, count() // 2)
    while length:
        end = count()
        while end > 0:
            start = max(0, end - length)
            remove(start, end)
            end = min(start, count())
        length = min(length // 2, max(count() // 2, 1))
