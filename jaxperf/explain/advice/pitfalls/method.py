"""A heavy line takes a slow way to its result, where JAX has a fast one."""

import ast
import re
from collections.abc import Iterator

from jaxperf.explain.advice.faster_ways import WAYS, Way
from jaxperf.explain.advice.patterns import Match, matching
from jaxperf.explain.advice.reading import Advice, Edit, Run, work_by_line
from jaxperf.explain.advice.source import Module

_LEAST_SHARE_OF_THE_WORK = 0.1


def _edit(node: ast.expr, found: Match, template: str) -> Edit:
    module = found.module
    packages = {name: module.name_for(name) for name in re.findall(r"(?<![\w.])(jax|numpy)\.", template)}
    text = found.filled_in(template, {package: name for package, (name, _) in packages.items()})
    imports = (splice for _, splices in packages.values() for splice in splices)
    return Edit([*imports, module.replacing(node, text)], is_a_guess=True)


def _slow_ways(module: Module) -> Iterator[tuple[Way, ast.expr, Match, str]]:
    expressions = module.nodes((ast.Call, ast.BinOp, ast.Subscript))
    for way in WAYS:
        for node in expressions:
            for pattern, template in way.rewrites.items():
                if found := matching(module, pattern, node):
                    yield way, node, found, template
                    break


def find(run: Run) -> Iterator[Advice]:
    spots = [(spot, work) for spot in run.account["spots"] if (work := work_by_line(spot))]
    for file in sorted({file for _, work in spots for file, _ in work if file}):
        for way, node, found, template in _slow_ways(run.module(file)):
            for spot, work in spots:
                lines = [
                    place
                    for place in work
                    if place[0] == file and (way.works_elsewhere or place[1] in found.lines)
                ]
                share = sum(work[place] for place in lines) / sum(work.values())
                if share >= _LEAST_SHARE_OF_THE_WORK:
                    yield Advice(
                        "method",
                        (file, node.lineno),
                        spot["seconds"]["execute"] * share,
                        way.words,
                        edits=[_edit(node, found, template)],
                        spots=[spot],
                        needs_proof=True,
                    )
