"""Checks that this process loaded the jax, jaxlib and device that were asked for."""

import json
import os

EXPECTED = "JAXPERF_EXPECT"


class WrongTarget(RuntimeError):
    pass


def verify() -> None:
    """Does nothing outside jaxperf's environments, where nothing was asked for."""
    expected = json.loads(os.environ.get(EXPECTED, "{}"))
    if not expected:
        return
    import jax
    import jaxlib.version

    try:
        device = jax.devices()[0].platform
    except Exception as error:
        raise WrongTarget(
            f"JAX cannot start the {expected['device']} device, and jaxperf never falls back to another. "
            f"Check the driver (nvidia-smi) or choose another --device. JAX said: {error!r}"
        ) from None
    folder = os.path.realpath(os.path.dirname(jax.__file__))
    loaded = {
        "jax": jax.__version__,
        "jaxlib": jaxlib.version.__version__,
        "device": device,
        "folder": folder,
    }
    for name, wanted in expected.items():
        if loaded[name] != wanted:
            raise WrongTarget(
                f"Asked for {name} {wanted}, but loaded {loaded[name]} (jax is from {folder}). "
                "Remove whatever shadows it: a jax folder beside the benchmark, PYTHONPATH or a platform setting."
            )
