"""Which of a repository's files a suite could read as text, judged from its source alone. In doubt, it could."""

import ast
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from jaxperf.probe.forms import syntax
from jaxperf.suites.suite import MAX_FILES, Suite
from jaxperf.targets.revisions.tree import Tree

# With any of these, code finds files that it does not name.
_SEARCHES = {
    *("listdir", "scandir", "iterdir", "walk", "fwalk", "glob", "iglob", "rglob", "list_files", "copytree"),
    *("iter_modules", "walk_packages", "entry_points", "subprocess", "popen", "doctest"),
}
_READS_SOURCE = {
    *("getsource", "getsourcelines", "getsourcefile", "getfile", "getcomments", "findsource", "get_source"),
    *("linecache", "co_filename", "co_firstlineno", "f_lineno", "lineno", "__spec__"),
}
_OWN_FILE = re.compile(r"__file__|argv\[0\]")
_ITS_FOLDER = re.compile(r"\b(dirname|parents?|with_name)\b")
_ALWAYS_READ = ("conftest.py", "pytest.ini", "sitecustomize.py")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _texts(node: ast.AST) -> list[str]:
    """Return the strings in some code, less its docstrings."""
    unused = {id(one.value) for one in ast.walk(node) if isinstance(one, ast.Expr)}
    constants = (one for one in ast.walk(node) if isinstance(one, ast.Constant) and id(one) not in unused)
    return [os.fsdecode(one.value) for one in constants if isinstance(one.value, str | bytes)]


def _seeks_one_suffix(call: ast.Call) -> bool:
    """The suffix in a pattern such as *.npy counts as a mention, so the search itself need not."""
    texts = [text for argument in call.args for text in _texts(argument)]
    return syntax.last_name(call.func).endswith("glob") and bool(texts and re.search(r"\.\w+$", texts[-1]))


class Reach:
    """Starts at the suite's files, and follows every import and every string that could name another file."""

    def __init__(self, suite: Suite, tree: Tree, given: Iterable[str]) -> None:
        """`given` are the texts that the program gets from outside, such as its arguments."""
        self._mentioned = _words(" ".join(given))
        self._imported: set[str] = set()
        self._reads_source = False
        files = tree.files()
        starts = {entry.source and os.path.relpath(entry.source.path, tree.top) for entry in suite.entries}
        self._searches = not starts <= files.keys()
        self._mentioned |= _words(" ".join(tree.link_targets()))
        unread = {path: PurePosixPath(path) for path in files}
        reached = [path for path in unread if path in starts or unread[path].name in _ALWAYS_READ]
        while reached and not self._searches:
            if len(files) - len(unread) + len(reached) > MAX_FILES:
                self._searches = True
                break
            for path in reached:
                self._scan(unread.pop(path), tree.read(path) or b"")
            reached = [
                path for path in unread if self._is_named(unread[path]) or self._is_imported(unread[path])
            ]

    def _scan(self, path: PurePosixPath, content: bytes) -> None:
        if path.suffix == ".py":
            # The packages around a module are imported with it.
            self._imported |= _words(str(path.parent))
            with suppress(SyntaxError, ValueError, RecursionError):
                return self._scan_python(syntax.parse(content))
        # Settings, a notebook or a list of files: any word may be a name.
        if b"\0" not in content:
            self._mentioned |= (words := _words(content.decode(errors="replace")))
            self._searches |= bool(words & _SEARCHES)
            self._reads_source |= bool(words & _READS_SOURCE)
        return None

    def _scan_python(self, module: ast.Module) -> None:
        texts = _texts(module)
        # A string may be the name of a variable that holds a path.
        self._mentioned |= _words(
            " ".join([*texts, *(os.environ[text] for text in set(texts) & set(os.environ))])
        )
        nodes = list(ast.walk(module))
        calls = (node for node in nodes if isinstance(node, ast.Call) and _seeks_one_suffix(node))
        narrow = {id(part) for call in calls for part in ast.walk(call.func)}
        names = {syntax.last_name(node) for node in nodes if id(node) not in narrow}
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                self._imported |= _words(node.module or "")
                names |= {node.module or ""} - {"glob"}
            elif isinstance(node, ast.alias):
                self._imported |= _words(node.name)
                if node.asname:
                    names.add(node.name)
            elif isinstance(node, ast.Attribute) and ast.unparse(node) == "os.system":
                self._searches = True
        self._searches |= bool(names & _SEARCHES)
        lines = ast.unparse(module).split("\n")
        opens_itself = any(_OWN_FILE.search(line) and not _ITS_FOLDER.search(line) for line in lines)
        self._reads_source |= opens_itself or bool(names & _READS_SOURCE)

    def _is_imported(self, path: PurePosixPath) -> bool:
        name = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        return path.suffix in (".py", ".pyx") and name.lower() in self._imported

    def _is_named(self, path: PurePosixPath) -> bool:
        """Whether a string mentions the file, or a folder that holds it."""
        names = (_words(name) for name in (path.stem, *path.parent.parts))
        return any(words <= self._mentioned for words in names)

    def may_read(self, file: str) -> bool:
        """Whether the suite could see the file's text. Importing a Python file does not show its comments."""
        path = PurePosixPath(file)
        if self._searches or path.suffix[1:].lower() in self._mentioned:
            return True
        return self._reads_source if path.suffix == ".py" else self._is_named(path)
