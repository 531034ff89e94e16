"""Slow ways to compute something, each with a faster way that gives the same result. `patterns.py` has the notation."""

from typing import NamedTuple


class Way(NamedTuple):
    words: str
    rewrites: dict[str, str]
    """For each slow pattern, the code to try in its place."""
    works_elsewhere: bool = False
    """Its work lies on the lines of the function that it is given."""


_JACOBIANS = ("jax.jacfwd", "jax.jacrev", "jax.jacobian")
_INVERSES = ("jax.numpy.linalg.inv", "jax.scipy.linalg.inv")
_SORTED_BY_NUMPY = ("sort", "argsort", "median", "percentile", "quantile", "unique")
_ROW_BY_ROW = "jax.lax.scan(lambda total, row: (total + row,) * 2, jax.numpy.zeros_like(A[0]), A)[1]"

WAYS = (
    Way(
        "A direct convolution multiplies every pair of elements. With large inputs, an FFT is much faster.",
        {
            "jax.scipy.signal.convolve(*REST)": "jax.scipy.signal.fftconvolve(*REST)",
            "jax.scipy.signal.convolve2d(*REST)": "jax.scipy.signal.fftconvolve(*REST)",
            "jax.numpy.convolve(*REST)": "jax.scipy.signal.fftconvolve(*REST)",
            "jax.scipy.signal.correlate(*REST)": 'jax.scipy.signal.correlate(*REST, method="fft")',
            "jax.numpy.correlate(A, B)": 'jax.scipy.signal.fftconvolve(A, B[::-1], mode="valid")',
            "jax.numpy.correlate(A, B, *REST)": "jax.scipy.signal.fftconvolve(A, B[::-1], *REST)",
        },
    ),
    Way(
        "It inverts a matrix only to multiply by it. Solve the system.",
        {f"{inverse}(A) @ B": "jax.numpy.linalg.solve(A, B)" for inverse in _INVERSES}
        | {f"A @ {inverse}(B)": "jax.numpy.linalg.solve(B.T, A.T).T" for inverse in _INVERSES},
    ),
    Way(
        "It factorises a matrix that is triangular already. solve_triangular skips that.",
        {
            "jax.numpy.linalg.solve((L := jax.numpy.linalg.cholesky(A)), B)": (
                "jax.scipy.linalg.solve_triangular(L, B, lower=True)"
            ),
            "jax.numpy.linalg.solve((L := jax.numpy.linalg.cholesky(A)).T, B)": (
                "jax.scipy.linalg.solve_triangular(L.T, B)"
            ),
        },
    ),
    Way(
        "It computes a whole matrix product, and keeps only the diagonal. einsum computes just that.",
        {
            "jax.numpy.diag(A @ B)": 'jax.numpy.einsum("ij,ji->i", A, B)',
            "jax.numpy.diagonal(A @ B)": 'jax.numpy.einsum("ij,ji->i", A, B)',
            "jax.numpy.trace(A @ B)": 'jax.numpy.einsum("ij,ji->", A, B)',
        },
    ),
    Way(
        "It builds a matrix that is mostly zeros, only to multiply by it. Scale or index directly.",
        {
            "jax.numpy.diag(V) @ A": "(A.T * V).T",
            "A @ jax.numpy.diag(V)": "(A * V)",
            "jax.nn.one_hot(I, *REST) @ A": "A[I]",
        },
    ),
    Way(
        "It builds a large matrix only to multiply by it. Multiply by its factors one after the other.",
        {
            "jax.numpy.kron(A, B) @ V": "(A @ V.reshape(A.shape[1], -1) @ B.T).ravel()",
            "A @ B @ V": "(A @ (B @ V))",
        },
    ),
    Way(
        "It sorts everything to keep a few values. lax.top_k finds them without a sort.",
        {
            "jax.numpy.argsort(A, *REST)[::-1][:K]": "jax.lax.top_k(A, K)[1]",
            "jax.numpy.argsort(A, *REST)[-K:]": "jax.lax.top_k(A, K)[1][..., ::-1]",
            "jax.numpy.argsort(A, *REST)[:K]": "jax.lax.top_k(-A, K)[1]",
            "jax.numpy.argsort(A, *REST)[1:K]": "jax.lax.top_k(-A, K)[1][..., 1:]",
            "jax.numpy.sort(A, *REST)[::-1][:K]": "jax.lax.top_k(A, K)[0]",
            "jax.numpy.sort(A, *REST)[-K:]": "jax.lax.top_k(A, K)[0][..., ::-1]",
            "jax.numpy.sort(A, *REST)[:K]": "(-jax.lax.top_k(-A, K)[0])",
            "jax.numpy.sort(A, *REST)[1:K]": "(-jax.lax.top_k(-A, K)[0][..., 1:])",
        },
    ),
    Way(
        "It sorts, and on a CPU, XLA sorts far more slowly than NumPy does. Outside jit, let NumPy do it.",
        {f"jax.numpy.{name}(*REST)": f"numpy.{name}(*REST)" for name in _SORTED_BY_NUMPY},
    ),
    Way(
        "It compares every element with every other. A binary search makes far fewer comparisons.",
        {"jax.numpy.isin(*REST)": 'jax.numpy.isin(*REST, method="binary_search")'},
    ),
    Way(
        "cumsum goes through the array several times, so that it can run in parallel. A scan goes through it once.",
        {"jax.numpy.cumsum(A, axis=0)": _ROW_BY_ROW, "jax.numpy.cumsum(A)": _ROW_BY_ROW},
    ),
    Way(
        "It computes the full square factors of an SVD. The reduced ones are often all that is used.",
        {
            "jax.numpy.linalg.svd(A)": "jax.numpy.linalg.svd(A, full_matrices=False)",
            "jax.scipy.linalg.svd(A)": "jax.scipy.linalg.svd(A, full_matrices=False)",
        },
    ),
    Way(
        "It builds a whole matrix of derivatives, and uses only one product with it. jvp computes just that product.",
        {"jax.hessian(F)(X) @ V": "jax.jvp(jax.grad(F), (X,), (V,))[1]"}
        | {f"{jacobian}(F)(X) @ V": "jax.jvp(F, (X,), (V,))[1]" for jacobian in _JACOBIANS},
        works_elsewhere=True,
    ),
    Way(
        "It builds a whole Jacobian, and keeps only the diagonal. If each result depends only on its own input, one "
        "jvp gives that diagonal.",
        {
            f"jax.numpy.diag({jacobian}(F)(X))": "jax.jvp(F, (X,), (jax.numpy.ones_like(X),))[1]"
            for jacobian in _JACOBIANS
        },
        works_elsewhere=True,
    ),
    Way(
        "jacfwd takes a pass for each input, and jacrev one for each output. The other one needs fewer passes here.",
        {"jax.jacfwd(*REST)": "jax.jacrev(*REST)"}
        | dict.fromkeys(("jax.jacrev(*REST)", "jax.jacobian(*REST)"), "jax.jacfwd(*REST)"),
        works_elsewhere=True,
    ),
    Way(
        "lax.map goes through the elements one by one. vmap takes them all at once, with more memory.",
        {"jax.lax.map(F, A)": "jax.vmap(F)(A)"},
        works_elsewhere=True,
    ),
)
