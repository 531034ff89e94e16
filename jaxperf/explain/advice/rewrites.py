"""Edits that several pitfalls can try. None is shown to the user before it has been run and measured."""

import ast
from collections.abc import Iterator
from typing import Any

from jaxperf.explain.advice.purity import parameters
from jaxperf.explain.advice.reading import Edit, Loop, Run, frozen_at
from jaxperf.explain.advice.source import Module, Place, Splice, names_in, span
from jaxperf.probe.account.facts import Entered


def carried(loop: Any) -> list[str]:
    """Return the variables whose value goes from one pass of a loop into the next."""
    written, found = names_in(getattr(loop, "target", []), ast.Store), set()
    for statement in getattr(loop, "body", ()):
        updated = {
            name
            for node in ast.walk(statement)
            if isinstance(node, ast.AugAssign)
            for name in names_in(node.target, ast.Store)
        }
        read = (
            set(carried(statement))
            if isinstance(statement, ast.For)
            else names_in(statement, ast.Load) | updated
        )
        if isinstance(statement, ast.For):
            read |= names_in(statement, ast.Load) - names_in(statement, ast.Store)
        found |= (read - written) & names_in(loop.body, ast.Store)
        written |= names_in(statement, ast.Store)
    counters = [node.target for node in ast.walk(loop) if hasattr(node, "iter") and hasattr(node, "target")]
    return sorted(found - names_in(counters, ast.Store))


def decorated_with_jit(module: Module, function: ast.FunctionDef, entry: Entered) -> Edit:
    if not isinstance(next(module.around(function)), ast.Module):
        # A method's self is no array, and an inner function would be compiled for each outer call.
        return Edit()
    jax, splices = module.name_for("jax")
    decorator = f"@{jax}.jit"
    if entry["static"]:
        functools, imports = module.name_for("functools")
        splices += imports
        decorator = f"@{functools}.partial({jax}.jit, static_argnames={entry['static']!r})"
    first = function.body[ast.get_docstring(function) is not None]
    return Edit(
        [*splices, module.before(function, decorator)],
        [frozen_at(module, first, [function.name, *entry["static"]])],
    )


def _as_scan(run: Run, module: Module, loop: Any) -> list[Splice]:
    if not isinstance(loop, ast.For) or not isinstance(loop.target, ast.Name) or loop.orelse:
        return []
    leaves = any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in ast.walk(loop))
    if leaves or loop.body[0].lineno == loop.lineno or not (state := ", ".join(carried(loop))):
        return []
    if not run.purity.holds(module, ast.Module(loop.body, []), is_kept=False):
        return []
    jax, imports = module.name_for("jax")
    name, carry = module.free_name("one_pass"), module.free_name("carry")
    items, packed = module.text(loop.iter), f"({state})" if "," in state else state
    items = f"{jax}.numpy.a{items}" if items.startswith("range(") else items
    return [
        *imports,
        module.replacing(loop, f"def {name}({carry}, {loop.target.id})", up_to=loop.iter),
        module.before(loop.body[0], f"{state} = {carry}"),
        module.after(
            loop,
            [
                (loop.body[0], f"return {packed}, None"),
                (loop, f"{packed} = {jax}.lax.scan({name}, {packed}, {items})[0]"),
            ],
        ),
    ]


def compiled_loops(run: Run, loop: Loop) -> Iterator[Edit]:
    """Yield edits that make a `lax.scan` of the loop or of one around it, the outermost first."""
    module, function = loop.module, loop.module.function_at(loop.node.lineno)
    entered = {tuple(one["at"]): one for one in run.account["functions"]}
    entry = function and entered.get((module.file, span(function).start))
    for node in reversed(module.loops_at(loop.node.lineno)[:2]):
        if not (splices := _as_scan(run, module, node)):
            continue
        words = f"The edit below runs the loop at line {node.lineno} as one compiled operation"
        if function and entry and entry["calls"] > 1 and run.purity.holds(module, function, is_kept=True):
            jit = decorated_with_jit(module, function, entry)
            if jit.splices:
                yield Edit([*splices, *jit.splices], jit.frozen, f"{words}, under jit.", is_a_guess=True)
        yield Edit(splices, words=f"{words}.", is_a_guess=True)


def jit_round_the_call(run: Run, place: Place) -> Iterator[Edit]:
    """Yield the edit that makes this line's call through a function which is jitted once, beforehand."""
    module, line = run.module(place[0]), place[1]
    statement = next(iter(module.at(line, (ast.Assign, ast.Return, ast.Expr))), None)
    if not isinstance(call := getattr(statement, "value", None), ast.Call):
        return
    if not run.purity.holds(module, call, is_kept=False):
        return
    loops = [loop for loop in module.loops_at(line) if isinstance(loop, ast.stmt)]
    anchor = loops[-1] if loops else module.top_statement(call)
    if anchor is statement:
        return
    read = names_in(call, ast.Load) - parameters(call) - names_in(call, ast.Store)
    changing = sorted(read & (names_in(anchor, ast.Store) | parameters(anchor)))
    (jax, imports), arguments = module.name_for("jax"), ", ".join(changing)
    name = module.free_name(
        "jitted_" + "".join(filter(str.isidentifier, ast.unparse(call.func).split(".")[-1:]))
    )
    splices = [
        *imports,
        module.before(anchor, f"{name} = {jax}.jit(lambda {arguments}: {ast.unparse(call)})"),
        module.replacing(call, f"{name}({arguments})"),
    ]
    frozen = frozen_at(module, call, read - set(changing), anchor if loops else None)
    yield Edit(
        splices,
        [frozen],
        "The edit below puts a jit round the call, and makes it only once.",
        is_a_guess=True,
    )
