"""One module for each pitfall: its evidence, its words and its rewrite."""

from jaxperf.explain.advice.pitfalls import (
    compilation,
    donation,
    eager,
    fetches,
    lists,
    loader,
    recompilation,
    rows,
    slow_jit,
    transfers,
)

# Those that can explain the same dispatch come in the order of how much they say about it.
FINDERS = [
    module.find
    for module in (
        lists,
        rows,
        recompilation,
        fetches,
        eager,
        transfers,
        compilation,
        donation,
        loader,
        slow_jit,
    )
]
