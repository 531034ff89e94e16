"""The variables that a piece of code names. An attribute such as `self.step` counts as one."""

import ast


def name_of(node: ast.AST) -> str:
    """Return `step` or `self.step` for such a node, and an empty text for any other."""
    if isinstance(node, ast.Attribute) and (owner := name_of(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def names_in(node: ast.AST) -> set[str]:
    return set(map(name_of, ast.walk(node))) - {""}
