"""Whether code would do the same under jit or vmap, where its Python runs only once."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from jaxperf.explain.advice.source import LOOPS, Module, names_in
from jaxperf.probe.forms import syntax

_PURE_BUILTINS = (
    "abs all any bool dict enumerate float getattr hasattr int isinstance len list "
    "map max min pow range reversed slice sorted sum tuple type zip"
)
_PURE_LIBRARY = (
    "math",
    "cmath",
    "functools",
    "operator",
    "itertools",
    "typing",
    "collections",
    "dataclasses",
)
_MUTATORS = re.compile(r"append|extend|insert|pop|remove|clear|update|add|sort|setdefault|fill|put")
# Those of NumPy's and Python's generators, of files and of loggers.
_EFFECTS = re.compile(
    r"rand\w*|\w*normal|uniform|integers|choices?|shuffle|permut\w+|sample|gauss|binomial|poisson|exponential|gamma|beta"
    r"|multinomial|dirichlet|laplace|write\w*|read\w*|flush|save\w*|load\w*|log|debug|info|warning|error|send|set_\w+"
)
_CONSTRUCTORS = ("__init__", "__post_init__", "setup")
_STATEMENTS = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.Await, ast.With, ast.Delete)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def parameters(function: ast.AST) -> set[str]:
    return {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}


def _changing(module: Module, code: ast.AST) -> set[str]:
    """Return the names around the code that do not keep one value. A jit would freeze them at their first."""
    changing, bound = set(), set()
    for node in ast.walk(module.tree):
        if code in module.around(node):
            continue
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            key = (scope := module.scope_of(node)), node.id
            is_seen = scope is module.tree or scope in module.around(code)
            in_loop = any(isinstance(one, LOOPS) and code not in ast.walk(one) for one in module.around(node))
            changing |= {node.id} if is_seen and (key in bound or in_loop) else set()
            bound.add(key)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            changing.update(node.names)
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            changing.add(_root(node))
        elif isinstance(node, ast.Call) and _MUTATORS.fullmatch(getattr(node.func, "attr", "")):
            changing |= {_root(node.func)} - module.imports.keys()
    return changing


def _member(node: ast.AST) -> str:
    """Return how an attribute or a constant key is written, such as `.rate` or `['rate']`."""
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    is_keyed = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
    return f"[{ast.unparse(node.slice)}]" if is_keyed and isinstance(node, ast.Subscript) else ""


def _changed_members(module: Module) -> Iterator[str]:
    """Yield the attributes and keys that a function changes in an object which it was given, as a method does."""
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            targets = [node, node.value] if isinstance(node, ast.Subscript) else [node]
        elif isinstance(node, ast.Attribute) and _MUTATORS.fullmatch(node.attr):
            # Optax's `update` returns its result, and a list's `append` is called for its effect.
            is_for_effect = any(isinstance(one, ast.Expr) for one in islice(module.around(node), 2))
            targets = [node.value] if is_for_effect else []
        else:
            continue
        scope = module.scope_of(node)
        if getattr(scope, "name", "") not in _CONSTRUCTORS and scope is not module.tree:
            yield from (_member(one) for one in targets if _root(one) in parameters(scope))


class Purity:
    def __init__(self, modules: Iterable[Module]) -> None:
        """`modules` are the user's files that the program ran."""
        self._modules = list(modules)
        self._changed = {member for module in self._modules for member in _changed_members(module)} - {""}

    def _definitions(self, name: str) -> Iterator[tuple[Module, ast.AST]]:
        for module in self._modules:
            for node in ast.walk(module.tree):
                if isinstance(node, syntax.FUNCTIONS) and node.name == name:
                    yield module, node
                elif isinstance(node, ast.Assign) and name in names_in(node.targets, ast.Store):
                    yield module, node.value

    def _has_effect(self, module: Module, call: ast.Call, own: set[str]) -> bool:
        name, full = syntax.last_name(call.func), module.dotted(call.func)
        if (package := full.partition(".")[0]) == "jax":
            return False
        if package == "numpy":
            return ".random" in full or name.startswith(("save", "load"))
        if package in sys.stdlib_module_names:
            return package not in _PURE_LIBRARY
        if isinstance(call.func, ast.Name):
            return name in dir(sys.modules["builtins"]) and name not in _PURE_BUILTINS.split()
        is_indexed_update = ".at[" in ast.unparse(call.func)
        mutates = _MUTATORS.fullmatch(name) and not is_indexed_update and _root(call.func) not in own | {""}
        # Optax's `update` returns its result, and a dictionary's is called for its effect.
        return bool(
            _EFFECTS.fullmatch(name)
            or (mutates and (name != "update" or isinstance(next(module.around(call)), ast.Expr)))
        )

    def holds(
        self, module: Module, code: ast.AST, is_kept: bool, seen: frozenset[ast.AST] = frozenset()
    ) -> bool:
        """With `is_kept` its trace outlasts one call, so what it reads from around it must not change either."""
        if code in seen:
            return True
        own = names_in(code, ast.Store) - parameters(code)
        read = names_in(code, ast.Load) - own - parameters(code)
        for node in ast.walk(code):
            is_store = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
            if isinstance(node, _STATEMENTS) or (is_store and _root(node) not in own):
                return False
            if isinstance(node, ast.Call) and self._has_effect(module, node, own):
                return False
        if is_kept and read & _changing(module, code):
            return False
        captured = (node for node in ast.walk(code) if _root(node) in read | {"self"})
        if is_kept and any(
            _member(node) in self._changed and not module.dotted(node).startswith(("jax", "numpy"))
            for node in captured
        ):
            return False
        calls = [
            node
            for node in ast.walk(code)
            if isinstance(node, ast.Call) and not module.dotted(node.func).startswith(("jax", "numpy"))
        ]
        called = {syntax.last_name(call.func) for call in calls}
        # A value that was computed before is only read. A function may be called, also through a transformation.
        behind = (
            (home, inner)
            for name in read | (called - own)
            for home, inner in self._definitions(name)
            if name in called or isinstance(inner, (*syntax.FUNCTIONS, ast.Lambda))
        )
        return all(self.holds(home, inner, is_kept, seen | {code}) for home, inner in behind)
