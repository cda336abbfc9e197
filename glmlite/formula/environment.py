"""The variables and functions of a formula that is fitted later, and perhaps in another process."""

import sys
import traceback
from collections import ChainMap
from collections.abc import Iterator, Mapping, Set, Sized
from types import CodeType
from typing import Any

import pandas as pd

from glmlite.errors import GlmliteError, user_frame
from glmlite.formula.functions import BINDERS
from glmlite.formula.parser import Call, Chain, Name, Node, Parentheses, Unary, names_in, nodes_in, parse_formula


def outside_names(formula: Any) -> set[str]:
    """The names in a formula that need not be columns or built-in functions. What is no formula has none."""
    try:
        variables = list(_variables(parse_formula(formula)[1]))
    except GlmliteError:
        return set()
    mentions = [set(names_in(variable)) for variable in variables]
    # A variable depends on the row, so if it has only one name, that is a column.
    columns = set().union(*(names for names in mentions if len(names) == 1))
    called = {node.function for variable in variables for node in nodes_in(variable) if isinstance(node, Call)}
    built_in = {name for name, binder in BINDERS.items() if not binder.maskable} | {"C", "Q", "cbind"}
    return (set().union(*mentions) - columns) | (called - built_in)


def _variables(terms: Node) -> Iterator[Node]:
    pending = [terms]
    while pending:
        match node := pending.pop():
            case Parentheses(inner=inner) | Unary(operand=inner):
                pending.append(inner)
            case Chain(first=first, rest=rest):
                pending += [first, *(operand for _, operand in rest)]
            case Name() | Call():
                yield node


class Environment:
    """The place where a formula was written, and the place where it is used. Local names of either go before globals.

    It holds no frame, and so keeps alive no local variable but those that are asked for.
    """

    def __init__(self) -> None:
        frame = user_frame()[0]
        self._code: CodeType | None = frame.f_code
        self._globals: Mapping[str, Any] = frame.f_globals
        self._locals: dict[str, Any] = {}
        self._users_globals: dict[str, Any] = {}
        self._users_locals: dict[str, Any] = {}

    def look_up(self, names: Set[str]) -> dict[str, Any]:
        """The present values of those names that have one. They are remembered for when their scope has ended."""
        if not names:
            return {}
        caller = user_frame()[0]
        for frame, _ in traceback.walk_stack(caller):
            if frame.f_code is self._code:
                if frame.f_locals is not frame.f_globals:
                    self._locals = self._locals | _among(frame.f_locals, names)
                break
        # In a pool's worker, the nearest frame is the pool's own.
        if str(caller.f_globals.get("__name__")).partition(".")[0] not in sys.stdlib_module_names:
            self._users_globals = self._users_globals | _among(caller.f_globals, names)
            self._users_locals = {} if caller.f_locals is caller.f_globals else _among(caller.f_locals, names)
        return _among(
            ChainMap(self._locals, self._users_locals, _among(self._globals, names), self._users_globals), names
        )

    def detached(self, names: Set[str]) -> "Environment":
        """One that holds the present values of these names and nothing else, and so can be pickled."""
        detached = Environment()
        detached._code, detached._globals, detached._locals = None, {}, self.look_up(names)
        return detached


def _among(scope: Mapping[str, Any], names: Set[str]) -> dict[str, Any]:
    return {name: scope[name] for name in names if name in scope and _is_usable(scope[name])}


def _is_usable(value: object) -> bool:
    """A column may share its name with something else, such as the module `time`."""
    return callable(value) or pd.api.types.is_scalar(value) or isinstance(value, Sized)
