"""Code that runs beside the measured JAX. It imports only the standard library, NumPy, JAX and asv_runner."""
