"""Notes which blocks of a changed file have run, so that a changed line in any other is not taken for measured."""

import ast
from collections.abc import Callable

Block = tuple[int, int]
"""Its first and its last line."""


class Coverage:
    def __init__(self) -> None:
        self._blocks: list[tuple[str, Block]] = []
        self._files: set[str] = set()
        self.begun: set[int] = set()

    def mark(self, tree: ast.Module, file: str, note: Callable[[int, ast.AST], list[ast.stmt]]) -> None:
        """`note` gives the statements that add a block's number to `begun`."""
        self._files.add(file)
        for node in list(ast.walk(tree))[1:]:
            for name in ("body", "orelse", "finalbody"):
                if isinstance(block := getattr(node, name, None), list) and block:
                    has_docstring = isinstance(block[0], ast.Expr) and isinstance(
                        block[0].value, ast.Constant
                    )
                    self._blocks.append((file, (block[0].lineno, block[-1].end_lineno)))
                    block[has_docstring:has_docstring] = note(len(self._blocks) - 1, block[0])

    def not_run(self) -> dict[str, list[Block]]:
        """Return the blocks that never began, for each marked file that was loaded."""
        begun = {self._blocks[number] for number in self.begun}
        return {
            file: [block for its, block in self._blocks if its == file and (file, block) not in begun]
            for file in self._files
        }
