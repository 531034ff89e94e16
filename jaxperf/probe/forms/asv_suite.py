"""ASV benchmarks. This is how they are recognised; `asv_internals.py` runs them through asv_runner."""

import ast
import re
from collections.abc import Iterator

from jaxperf.probe.case import Stage
from jaxperf.probe.forms import syntax
from jaxperf.probe.forms.form import Claim, Form, Source
from jaxperf.probe.protocol import Address, Row
from jaxperf.probe.timing.timeline import Timeline

_BENCHMARK_NAME = re.compile(r"(time|timeraw|track|peakmem|mem)_.|(Time|Timeraw|Track|PeakMem|Mem)[A-Z_].")
_PARAMETERS = re.compile(r"^ {4}params = |\.params = |param_names|setup_cache|parameterize", re.MULTILINE)
_HOOKS = ("setup", "teardown", "setup_cache", "setUp", "tearDown")
# These say how and with what a benchmark is run. Adding a parameter's value leaves the other values' curves.
_SETTINGS = {
    "params",
    "param_names",
    "timeout",
    "repeat",
    "rounds",
    "pretty_name",
    "study",
    "higher_is_better",
}


def _candidates(tree: ast.Module) -> Iterator[tuple[ast.ClassDef | None, syntax.Function]]:
    """What asv could call as a benchmark, and not a helper such as `time_it(function)`."""
    guarded = any(map(syntax.is_main_guard, tree.body))
    # A script's `params` are its model's, more often than not.
    gets_arguments = _PARAMETERS.search(ast.unparse(tree)) or (
        "params" in syntax.bound_names(tree) and not guarded
    )
    for node in syntax.on_import(tree.body):
        owner = node if isinstance(node, ast.ClassDef) else None
        functions = [f for f in (owner.body if owner else [node]) if isinstance(f, syntax.FUNCTIONS)]
        if any(f.name == "__init__" and syntax.required_arguments(f) > 1 for f in functions):
            continue
        for function in functions:
            takes_nothing = syntax.required_arguments(function) <= bool(owner)
            if _BENCHMARK_NAME.match(function.name) and (gets_arguments or takes_nothing):
                yield owner, function


def _ordinary_code(node: ast.AST) -> Iterator[ast.AST]:
    """All but the benchmarks, their set-up, which may call them to warm up, and the main block."""
    is_asv = isinstance(node, syntax.FUNCTIONS) and (_BENCHMARK_NAME.match(node.name) or node.name in _HOOKS)
    if not is_asv and not syntax.is_main_guard(node):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _ordinary_code(child)


def _benchmark_names(tree: ast.Module) -> set[str]:
    """asv calls a benchmark. If the program itself calls it, or makes its class, it is a part of the program."""
    called = syntax.called_names(_ordinary_code(tree))
    made = syntax.called_names(syntax.on_import(tree.body))
    return {
        f.name
        for owner, f in _candidates(tree)
        if f.name not in called and not (owner and owner.name in made)
    }


def _names_in(node: ast.AST) -> set[str]:
    return {name for inner in ast.walk(node) if (name := syntax.last_name(inner))}


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, syntax.DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return {name for target in targets for name in _names_in(target)}
    inner = (one for one in ast.walk(node) if isinstance(one, ast.stmt) and one is not node)
    return set() if syntax.is_main_guard(node) else set().union(*map(_defined_by, inner))


def _read_by(node: ast.stmt, is_the_benchmark: bool) -> set[str]:
    """A benchmark's own decorators give asv its settings, such as its parameters."""
    if is_the_benchmark and isinstance(node, syntax.FUNCTIONS):
        return set().union(*map(_names_in, [node.args, *node.body]))
    return _names_in(node)


class AsvSuite(Form):
    title = "an asv suite"
    looks_for = "names that start with time_, track_, peakmem_ or mem_"
    timeout = 60.0
    discovery_runs_code = False
    rows_are_independent = True

    def claim(self, source: Source) -> Claim:
        if "jaxperf.probe" in source.text:
            return Claim.LIKELY
        names = _benchmark_names(source.tree)
        if names and not syntax.main_does_more(source.tree, {*names, *_HOOKS}):
            return Claim.LIKELY
        return Claim.PLAUSIBLE if any(_candidates(source.tree)) else Claim.NO

    def claim_in_folder(self, source: Source) -> Claim:
        path, tree = source.path, source.tree
        if "jaxperf.probe" in source.text or _benchmark_names(tree):
            return Claim.LIKELY
        # asv imports every module of a package, and a class may inherit all its benchmarks.
        in_package = (path.parent / "__init__.py").exists() and path.name not in (
            "__main__.py",
            "conftest.py",
        )
        inherits = any(isinstance(node, ast.ClassDef) and node.bases for node in tree.body)
        return Claim.PLAUSIBLE if in_package or inherits or any(_candidates(tree)) else Claim.NO

    def code_behind(self, source: Source, row: Row) -> list[ast.stmt]:
        """asv's version covers a benchmark and its set-up, but not the constants and helpers that they use."""
        owner, function = row["row"]["owner"], row["row"]["attribute"]
        statements: list[ast.stmt] = []
        needed = {function, *_HOOKS, "__init__"}
        classes = {node.name: node for node in source.tree.body if isinstance(node, ast.ClassDef)}
        lineage = [owner]
        for name in lineage:
            if ancestor := classes.pop(name, None):
                statements += ancestor.body
                lineage += map(syntax.last_name, ancestor.bases)
        statements += [node for node in source.tree.body if getattr(node, "name", "") not in lineage]
        used: list[ast.stmt] = []
        while more := [
            s
            for s in statements
            if s not in used and _defined_by(s) & needed and not _defined_by(s) & _SETTINGS
        ]:
            used += more
            needed = needed.union(*(_read_by(node, function in _defined_by(node)) for node in more))
        return [node for node in used if not _defined_by(node) & {function, *_HOOKS}]

    def discover(self, address: Address, timeline: Timeline) -> list[Row]:
        from jaxperf.probe.forms import asv_internals

        return asv_internals.discover(address["root"], address["file"])

    def write_cache(self, address: Address, timeline: Timeline) -> None:
        from jaxperf.probe.forms import asv_internals

        asv_internals.AsvRunner(address, timeline).write_cache()

    def play(self, stage: Stage) -> None:
        from jaxperf.probe.forms import asv_internals

        stage.offer(asv_internals.AsvRunner(stage.address, stage.timeline))


FORM = AsvSuite()
