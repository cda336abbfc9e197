"""What a fit's expressions took from the caller and from the data, so that they can be bound again on other rows.

A name keeps the value that it had for the fit, as in a closure. So after a loop over k, each ``ns(x, k)`` is refitted
with its own k.
"""

import copy
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, cast

import pandas as pd

from glmlite.data.table import Source, Table
from glmlite.data.values import Value
from glmlite.errors import DataError
from glmlite.formula.binding import Binding
from glmlite.formula.expression import Expression
from glmlite.formula.functions import BINDERS
from glmlite.formula.lookups import Entry
from glmlite.formula.parser import Call, Lookup, Name, Node, error_at, nodes_in, plain_names
from glmlite.formula.sample import Sample

Closures = Mapping[str, dict[str, Any]]
"""For each expression's text, the caller's constants and functions that it read; None for columns and built-ins."""


class _Noting(ChainMap[str, Any]):
    """Each name that is read is noted in the first mapping."""

    def __getitem__(self, name: str) -> Any:
        return self.maps[0].setdefault(name, super().__getitem__(name))


class RepeatableBinding(Binding):
    """A binding that notes its `closures`, and starts from those of an earlier fit."""

    def __init__(self, source: Source, names: Mapping[str, Any], closures: Closures | None = None) -> None:
        super().__init__(Sample(source), names)
        self.closures: dict[str, dict[str, Any]] = dict(closures or {})
        self._caller = names

    def variable(self, node: Node, source: str) -> Expression:
        head = self.sample.source.head
        if isinstance(node, Name) and node.name in head:
            return super().variable(node, source)
        read = dict(self.closures.get(node.text, {}))
        self.names = _Noting(read, cast(Any, self._caller))
        bound = super().variable(node, source)
        self.names = self._caller
        # What has a value for each row is a column by now, and a frame is looked into, not kept.
        constants = {*plain_names(node), *(each.text for each in nodes_in(node) if isinstance(each, Lookup))}
        self.closures[node.text] = {
            name: value if callable(value) else copy.copy(value)
            for name, value in read.items()
            if callable(value) or (name in constants and name not in head and name not in head.origin.aliases)
        }
        # What was a column must stay one, though a pickle may drop it and the caller have a vector of its name.
        self.closures[node.text] |= {name: None for name in constants if name in head.keys and name not in read}
        # So must a built-in function, whatever the caller defines later.
        called = (each.function for each in nodes_in(node) if isinstance(each, Call) and each.function not in constants)
        self.closures[node.text] |= {
            name: None for name in called if name in BINDERS and not BINDERS[name].gives_way_to(read, name)
        }
        return bound

    def setting(self, node: Node, source: str, call: str) -> Value:
        """The value of a `call`'s argument that no column may stand for, as none may for k in ``s(x, k = k)``."""
        kept = self.closures[call] = dict(self.closures.get(call, {}))
        if node.text not in kept:
            own = Binding(Sample(Table(pd.DataFrame(index=range(0)))), self._caller)
            try:
                kept[node.text] = copy.copy(own.sample.constant(own.expression(node, source)))
            except DataError:
                message = f"{node.text} must be a constant here: a number, a text in quotes, or a variable with one."
                raise error_at(source, node.position, message) from None
        value: Value = kept[node.text]
        return value

    def entry(self, node: Lookup) -> Entry:
        if node.text in self.names:
            return Entry(None, node.text, self.names[node.text])
        entry = super().entry(node)
        if isinstance(self.names, _Noting):
            self.names[node.text] = entry.values
        return entry

    def forget(self, node: Node) -> None:
        """Have an expression read the caller's variables as they are now."""
        self.closures.pop(node.text, None)
        self.reread(node)
