"""Finds the code behind a line that the program was seen to run, and cuts text into it."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from jaxperf.probe.forms import syntax

Place = tuple[str, int]
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While, *COMPREHENSIONS)
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
N = TypeVar("N", bound=ast.AST)
_MAGIC = re.compile(r"(?m)^([ \t]*)(?:%time(?:it)?(?: +-\w+(?: *\d+)?)* +(.+)|[%!]%?[A-Za-z].*)")
_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True, order=True)
class Splice:
    """Puts text in the place of some bytes of a file. All the rest stays as it is."""

    file: str
    start: int
    end: int
    text: str
    original: bytes = field(compare=False, repr=False)
    """The whole file."""


def _without_magics(text: str) -> str:
    """Return Python in which every other character stands where it stood."""

    def blank(found: re.Match[str]) -> str:
        start = found.start(2) if found[2] else found.end()
        return (
            found[1]
            + ("0;" if found[2] else "0").ljust(len(text[found.end(1) : start].encode()))
            + (found[2] or "")
        )

    return _MAGIC.sub(blank, text)


def parse(text: str) -> ast.Module:
    return syntax.parse(_without_magics(text).removeprefix("\ufeff"))


def span(node: Any) -> range:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return range(first, node.end_lineno + 1)


def names_in(nodes: ast.AST | Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    inner = (one for node in ([nodes] if isinstance(nodes, ast.AST) else nodes) for one in ast.walk(node))
    return {node.id for node in inner if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


class Module:
    """A file of the user's, or a cell. One that is no UTF-8 Python, apart from its magics, seems empty."""

    def __init__(self, file: str, cell: str | None = None, before: "Module | None" = None) -> None:
        """A cell knows the names that the cell `before` it knows."""
        self._inherited = before.imports if before else {}
        self.file, self.content, self.tree = file, b"", ast.Module([], [])
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            text = Path(file).read_bytes().decode() if cell is None else cell
            self.content, self.tree = text.encode(), parse(text)
        self._lines = self.content.removeprefix(_MARK).splitlines(keepends=True)
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def line(self, number: int) -> str:
        return self._lines[number - 1].decode().strip() if 0 < number <= len(self._lines) else ""

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next((above for above in self.around(node) if isinstance(above, SCOPES)), self.tree)

    def top_statement(self, node: ast.AST) -> ast.stmt:
        """Return the statement at the top level of the file that holds the node."""
        return [above for above in self.around(node) if isinstance(above, ast.stmt)][-1]

    def nodes(self, kinds: type[N] | tuple[type[N], ...]) -> list[N]:
        return [node for node in ast.walk(self.tree) if isinstance(node, kinds)]

    def calls_of(self, name: str) -> list[ast.Call]:
        """Return the calls of something imported, which is given by its full name."""
        return [call for call in self.nodes(ast.Call) if self.dotted(call.func) == name]

    def at(self, line: int, kinds: type[N] | tuple[type[N], ...]) -> list[N]:
        """Return the nodes of these kinds that hold the line, innermost first."""
        found = [node for node in self.nodes(kinds) if line in span(node)]
        return sorted(found, key=lambda node: -len(list(self.around(node))))

    def function_at(self, line: int) -> ast.FunctionDef | None:
        return next((one for one in self.at(line, ast.FunctionDef) if line >= one.body[0].lineno), None)

    def loops_at(self, line: int) -> list[Any]:
        """Return the loops around the line within its function, innermost first."""
        function = self.function_at(line)
        return [loop for loop in self.at(line, LOOPS) if not function or function in self.around(loop)]

    @cached_property
    def imports(self) -> dict[str, str]:
        """What each imported name stands for."""
        found = dict(self._inherited)
        for node in ast.walk(self.tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    found[alias.asname or alias.name] = f"{'.' * node.level}{node.module or ''}.{alias.name}"
                else:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
        return found

    def dotted(self, node: ast.AST) -> str:
        """Return the full name of something imported, such as jax.numpy.array, or nothing."""
        if isinstance(node, ast.Attribute):
            return f"{owner}.{node.attr}" if (owner := self.dotted(node.value)) else ""
        return self.imports.get(node.id, "") if isinstance(node, ast.Name) else ""

    def _offset(self, line: int, column: int = 0) -> int:
        return len(_MARK) * self.content.startswith(_MARK) + sum(map(len, self._lines[: line - 1])) + column

    def _ends(self, node: Any) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def text(self, node: ast.AST) -> str:
        return self.content[slice(*self._ends(node))].decode()

    def replacing(self, node: ast.AST, text: str, up_to: ast.AST | None = None) -> Splice:
        """With `up_to`, only the node's start is replaced, as far as the end of that part of it."""
        return Splice(self.file, self._ends(node)[0], self._ends(up_to or node)[1], text, self.content)

    def removing(self, statement: ast.stmt) -> Splice:
        """A comment on its line stays."""
        start, end = self._ends(statement)
        lines = self._offset(statement.lineno), self._offset(span(statement).stop)
        is_alone = self.content[slice(*lines)].strip() == self.content[start:end]
        return Splice(
            self.file, *(lines if is_alone else (start, end)), "" if is_alone else "pass", self.content
        )

    def _indented(self, like: ast.stmt, text: str) -> str:
        line, ending = self._lines[like.lineno - 1].decode(), "\r\n" if b"\r\n" in self.content else "\n"
        indent = line[: len(line) - len(line.lstrip())]
        return "".join(f"{indent}{one}".rstrip() + ending for one in text.split("\n"))

    def before(self, statement: ast.stmt, text: str) -> Splice:
        offset = self._offset(span(statement).start)
        return Splice(self.file, offset, offset, self._indented(statement, text), self.content)

    def after(self, statement: ast.stmt, lines: Sequence[tuple[ast.stmt, str]]) -> Splice:
        """Each new line is indented like the statement that comes with it."""
        offset, text = self._offset(span(statement).stop), "".join(self._indented(*line) for line in lines)
        return Splice(
            self.file,
            offset,
            offset,
            text if self.content[:offset].endswith(b"\n") else f"\n{text}",
            self.content,
        )

    def name_for(self, package: str) -> tuple[str, list[Splice]]:
        """Return what the file calls jax or numpy, and the import that it lacks for that."""
        imports = [node for node in self.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        at_the_top = self._inherited.keys() | {
            alias.asname or alias.name.partition(".")[0] for node in imports for alias in node.names
        }
        if name := next((name for name in at_the_top if self.imports.get(name) == package), None):
            return name, []
        name = self.free_name("np" if package == "numpy" else package)
        # Not above the file's own import of JAX, before which it may set variables.
        later = (
            node
            for node in self.tree.body
            if "jax" in ast.unparse(node) and "environ" not in ast.unparse(node)
        )
        anchor = next((node for node in later if not isinstance(node, ast.Expr)), self.tree.body[-1])
        return name, [self.before(anchor, f"import {package}" + f" as {name}" * (name != package))]

    def free_name(self, wanted: str) -> str:
        taken = {
            getattr(node, key, None)
            for node in ast.walk(self.tree)
            for key in ("id", "arg", "name", "asname")
        }
        while wanted in taken and not (wanted == "jax" and "jax" not in self.imports):
            wanted += "_"
        return wanted


def overlap(splices: Iterable[Splice]) -> bool:
    ordered = sorted(set(splices))
    return any(a.file == b.file and a.end > b.start for a, b in zip(ordered, ordered[1:], strict=False))  # noqa: RUF007


def rewritten(splices: Iterable[Splice]) -> dict[str, str]:
    """Return the new text of each file."""
    contents: dict[str, bytes] = {}
    # Of two insertions at one place, an import comes first.
    order = sorted(
        set(splices), key=lambda one: (one.start, one.end, not one.text.startswith("import "), one.text)
    )
    for one in reversed(order):
        content = contents.get(one.file) or one.original
        contents[one.file] = content[: one.start] + one.text.encode() + content[one.end :]
    return {file: content.decode() for file, content in contents.items()}


def _lines_of(text: str) -> list[str]:
    *ended, last = text.split("\n")
    return [f"{line}\n" for line in ended] + [f"{last}\n\\ No newline at end of file\n"] * bool(last)


def patch(splices: Sequence[Splice], folder: Path, context: int = 3) -> str:
    """Return a diff that `git apply` takes in this folder."""
    parts: list[str] = []
    originals = {one.file: one.original for one in splices}
    for file, text in sorted(rewritten(splices).items()):
        name = Path(file).relative_to(folder).as_posix()
        name += "\t" * (" " in name)
        old = _lines_of(originals[file].decode())
        parts += difflib.unified_diff(old, _lines_of(text), f"a/{name}", f"b/{name}", n=context)
    return "".join(parts)


def in_short(splices: Sequence[Splice]) -> str:
    """Return the lines that go and come, and the few that stay between them."""
    shown = []
    for hunk in re.split(r"(?m)^(?:@@|--- a/|\+\+\+ b/).*\n", patch(splices, Path("/"), context=2)):
        lines = [line for line in hunk.split("\n") if line[:1] in ("+", "-", " ")]
        if changed := [index for index, line in enumerate(lines) if line[0] != " "]:
            shown += [f"{line[0]} {line[1:]}".rstrip() for line in lines[changed[0] : changed[-1] + 1]]
    return "\n".join(shown)
