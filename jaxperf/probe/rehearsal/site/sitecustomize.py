"""A rehearsed program's Python children find this first on their path, and so are watched too."""

import contextlib
import importlib
import os
import sys

sys.path.remove(os.path.dirname(__file__))
with contextlib.suppress(ImportError, SyntaxError, TypeError):  # It may be some other, older Python.
    from jaxperf.probe.rehearsal.hooks import watch_child

    watch_child()

# The environment's own module of this name must still run.
_ours = sys.modules.pop(__name__)
with contextlib.suppress(ImportError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _ours)
