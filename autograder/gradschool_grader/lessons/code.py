"""What a cell's code defines and uses, read without running it."""

import ast
import re
from functools import lru_cache

_DEFINITION = re.compile(
    r"^(?:(?:async +)?def +(\w+)|class +(\w+)|(\w+) *(?::[^=\n]+)?=(?!=))", re.M
)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INNER = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@lru_cache(maxsize=2048)
def _parse(source: str) -> ast.Module | None:
    # IPython's magics and shell escapes define nothing that we look for.
    for text in (source, re.sub(r"^([ \t]*)[%!].*$", r"\1pass", source, flags=re.M)):
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


def same_code(a: str, b: str) -> bool:
    """Whether two cells differ only in comments and spacing."""
    if a.strip() == b.strip():
        return True
    left, right = _parse(a), _parse(b)
    return left is not None and right is not None and ast.dump(left) == ast.dump(right)


def defined_names(source: str, *, imports: bool = True) -> set[str]:
    """The global names that a cell binds. For a cell with a syntax error, a fair guess."""
    if (tree := _parse(source)) is None:
        return {"".join(groups) for groups in _DEFINITION.findall(source)}
    names, pending = set(), list[ast.AST](tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, _SCOPES):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias) and imports:
            names.add(node.asname or node.name.partition(".")[0])
        elif not isinstance(node, _INNER):
            pending.extend(ast.iter_child_nodes(node))
    return names


def check_number(source: str) -> str | None:
    """The exercise that a test cell checks, if it does so through `check("2.3")`."""
    found = re.search(r"""^check\(["'](\d+\.\d+)["']\)""", source, flags=re.M)
    return found[1] if found else None
