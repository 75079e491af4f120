"""Rules that a prompt states, such as "no `clone`": the only reason to look at an answer's code."""

import dis
import inspect
from types import CodeType

from gradschool_grader.exercises.attempt import code_objects
from gradschool_grader.exercises.expect.calls import fail


def names_used(answer: object) -> set[str]:
    """The attributes and outside functions that an answer, or a helper of its author's, names.

    Comments, strings and local variables don't count, and an alias counts as what it stands for.
    """
    home = getattr(answer, "__module__", None)
    namespace = _namespace(answer)
    names: set[str] = set()
    pending = list(code_objects(answer))
    seen = set(pending)
    while pending:
        code = pending.pop()
        found = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"):
                names.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = namespace.get(step.argval)
                if callable(value) and getattr(value, "__module__", None) == home:
                    found += code_objects(value)
                else:
                    names.add(getattr(value, "__name__", step.argval))
        pending += [code for code in found if code not in seen]
        seen.update(found)
    return names


def without(answer: object, *forbidden: str, why: str = "") -> None:
    """The answer names none of these. The prompt must state the rule."""
    if used := sorted(names_used(answer).intersection(forbidden)):
        fail(f"Your answer uses `{used[0]}`, which this exercise rules out.", why)


def _namespace(answer: object) -> dict[str, object]:
    members = vars(answer).values() if inspect.isclass(answer) else [answer]
    home = getattr(answer, "__module__", None)
    for member in members:
        function = inspect.unwrap(member) if callable(member) else None
        if inspect.isfunction(function) and function.__module__ == home:
            return function.__globals__
    return {}
