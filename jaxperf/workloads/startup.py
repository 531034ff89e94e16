"""Programs that need a fresh interpreter, as source code that checks its own result."""


def import_jax() -> str:
    """Importing `jax` and `jax.numpy` in a fresh process."""
    return "import jax, jax.numpy"


def first_result() -> str:
    """From a fresh process to the value of a first jitted function."""
    return "import jax, numpy\nassert float(jax.jit(lambda x: (x * x).sum())(numpy.arange(4.0))) == 14"
