"""A benchmark's version: a hash of its class and of all the workload code that it reaches.

Comments, docstrings, annotations, formatting and the Python version do not count.
"""

import ast
import hashlib
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType

_LIBRARY = "jaxperf.workloads"
_PLUMBING = (f"{_LIBRARY}.workload", f"{_LIBRARY}.compat")
_VARIANT_LINE = re.compile(r"^- (.+?): (.*)$", re.MULTILINE)
_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


@dataclass(frozen=True)
class Definition:
    module: str
    node: ast.stmt

    @property
    def source(self) -> str:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return "\n".join(_text(self.module).split("\n")[first - 1 : self.node.end_lineno])


@cache
def _text(module: str) -> str:
    with tokenize.open(sys.modules[module].__file__ or "") as stream:
        return stream.read()


@cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(_text(module)).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            found[node.name] = node
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                found.update({name.id: node for name in ast.walk(target) if isinstance(name, ast.Name)})
        elif isinstance(node, ast.ImportFrom):
            found.update({alias.asname or alias.name: node for alias in node.names})
    return found


def _lookup(module: str, name: str, suite: str) -> Definition | None:
    if module in _PLUMBING or not (module.startswith(_LIBRARY) or module.partition(".")[0] == suite):
        return None
    node = _definitions(module).get(name) if getattr(sys.modules.get(module), "__file__", None) else None
    if isinstance(node, ast.ImportFrom):
        package = module.rsplit(".", node.level)[0] if node.level else None
        origin = ".".join(filter(None, (package, node.module)))
        original = next(alias.name for alias in node.names if (alias.asname or alias.name) == name)
        return _lookup(origin, original, suite) if origin != module else None
    return Definition(module, node) if node else None


def _walk(root: ast.AST) -> list[ast.AST]:
    """Like ast.walk, but not into annotations: a type alias is no part of what the code does."""
    nodes = [root]
    for node in nodes:
        for name, value in ast.iter_fields(node):
            if name not in _IGNORED_FIELDS:
                children = value if isinstance(value, list) else [value]
                nodes.extend(child for child in children if isinstance(child, ast.AST))
    return nodes


def _references(definition: Definition, suite: str) -> Iterator[Definition | None]:
    names = vars(sys.modules[definition.module])
    for node in _walk(definition.node):
        if isinstance(node, ast.Name):
            yield _lookup(definition.module, node.id, suite)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = names.get(node.value.id)
            if isinstance(owner, ModuleType):
                yield _lookup(owner.__name__, node.attr, suite)


@cache
def reachable(benchmark: type) -> list[Definition]:
    """The class, then the definitions that it uses, nearest first."""
    suite = benchmark.__module__.partition(".")[0]
    found = [Definition(benchmark.__module__, _definitions(benchmark.__module__)[benchmark.__name__])]
    for definition in found:
        for reference in _references(definition, suite):
            if reference and reference not in found:
                found.append(reference)
    return found


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def canonical(node: object) -> object:
    """A syntax tree without docstrings, as plain data. Unlike ast.dump, it is the same on every Python."""
    if isinstance(node, list):
        return [canonical(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AnnAssign):
        return canonical(ast.Assign([node.target], node.value or ast.Constant(None)))
    if isinstance(node, ast.JoinedStr):  # Some Pythons add empty pieces to an f-string.
        return [canonical(piece) for piece in node.values if getattr(piece, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS]
        return [
            type(node).__name__,
            [(name, canonical(value)) for name, value in fields if value not in (None, [])],
        ]
    return ascii(node)


def version_of(benchmark: type, size: str) -> str:
    parts = sorted(repr(canonical(definition.node)) for definition in reachable(benchmark))
    return hashlib.sha256(repr([size, parts]).encode()).hexdigest()[:16]


def source_of(benchmark: type) -> str:
    return "\n\n\n".join(definition.source for definition in reachable(benchmark))


def for_variant(description: str, values: Sequence[str]) -> str:
    """A description may end in lines of `- value: text`. Those of these parameter values join its first line."""
    lines = dict(_VARIANT_LINE.findall(description))
    if not (own := [lines[name] for value in values if (name := value.strip("'")) in lines]):
        return description
    first, _, rest = _VARIANT_LINE.sub("", description).strip().partition("\n")
    return "\n".join(filter(None, [" ".join([first, *own]), rest]))


def description_of(benchmark: type) -> str:
    """The class's docstring, or else that of the nearest function that it uses."""
    nodes = (d.node for d in reachable(benchmark) if isinstance(d.node, (ast.ClassDef, ast.FunctionDef)))
    return next(filter(None, map(ast.get_docstring, nodes)), "")
