"""A formula as a library learned it, and as lists of terms to add to and drop from."""

import ast
import copy
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import DataError, FormulaError, GlmliteError, listing
from glmlite.formula.python.libraries import LIBRARIES, Factors, Names
from glmlite.formula.update import ExpandedFormula, TermKey

# A dot that is no part of a name or a number, and not in quotes.
_DOT = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|(?<![\w.)\]])\.(?![\w.])""")
# A name that is neither an attribute nor a keyword argument.
_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*=[^=])")
_CHANGEABLE = (list, set, dict, np.ndarray, pd.Series, pd.DataFrame)
_BACKTICKS = re.compile(r"`([^`]*)`")


@contextmanager
def reported(what: str, error_type: type[GlmliteError] = FormulaError) -> Iterator[None]:
    """Give anything that a library or the user's own code raises as an error of glmlite's."""
    try:
        yield
    except (GlmliteError, MemoryError):
        raise
    except Exception as error:
        said = str(getattr(error, "message", error)).partition("\n\n")[0].rstrip(".")
        raise error_type(f"{what}: {' '.join(said.split())}.") from error


def mentioned(columns: Sequence[str], text: str) -> list[str]:
    """The columns that a formula may read: those whose names are words in it, or all if it has a dot for them."""
    if _with_dots_filled(text, "") != text:
        return list(columns)
    return [name for name in columns if name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]


def names_read(factors: Factors) -> list[str]:
    """The names in some factors' code, with those that are quoted."""
    found = []
    for factor in factors:
        code = _BACKTICKS.sub(lambda quoted: f"Q({quoted[1]!r})", factor)
        for node in ast.walk(ast.parse(code, mode="eval")):
            match node:
                case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                    found.append(name)
    return list(dict.fromkeys(found))


def _as_they_are_now(names: Names, formula: str, frame: pd.DataFrame) -> dict[str, Any]:
    """The caller's variables that a formula may read, out of the reach of later changes to them."""
    words = dict.fromkeys(_WORD.findall(formula))
    return {word: _copied(names[word], word, formula) for word in words if word in names and word not in frame}


def _copied(value: Any, name: str, formula: str) -> Any:
    """Of a frame or a dict that is only ever asked for its entries by name, just those."""
    if isinstance(value, pd.DataFrame | dict):
        uses = re.findall(rf"""(?<![\w.]){name}\b(?!\s*=[^=])(?:\.(\w+)|\[["']([^"']*)["']\])?""", formula)
        keys = list(dict.fromkeys(map("".join, uses)))
        if all(key in value for key in keys):
            value = value[keys] if isinstance(value, pd.DataFrame) else {key: value[key] for key in keys}
    return copy.deepcopy(value) if isinstance(value, _CHANGEABLE) else value


class PythonDesign:
    """The response and the terms that a library made of a frame.

    It keeps only the columns and the caller's `names` that they read. patsy's designs cannot be pickled, so a pickle
    holds these and learns again.
    """

    def __init__(self, engine: str, formula: str, frame: pd.DataFrame, names: Names) -> None:
        self.engine, self.formula = engine, formula
        names = {"np": np} | _as_they_are_now(names, formula, frame)
        with reported(f"{engine} could not read the formula"):
            self.response, terms = LIBRARIES[engine].learn(formula, frame, names)
        self.intercept = next((str(term.values.columns[0]) for term in terms if not term.factors), None)
        # A factor of one level has no columns.
        self.terms = [term for term in terms if term.factors and term.values.shape[1]]
        read = names_read(tuple(factor for part in (self.response, *terms) for factor in part.factors))
        self.frame = frame[[name for name in read if name in frame]]
        self.names = {name: names[name] for name in read if name not in frame and name in names}

    def build(self, number: int, frame: pd.DataFrame) -> pd.DataFrame:
        """For the complete rows of a frame, the response, which is number 0, or a term."""
        return (self.response, *self.terms)[number].build(frame, self.names)

    @property
    def expanded(self) -> "PythonFormula":
        terms = tuple(TermKey(0, term.factors) for term in self.terms)
        response = " + ".join(self.response.factors)
        return PythonFormula(response, terms, ((),), (self.intercept is not None,), engine=self.engine)

    def changed_names(self, other: "PythonDesign") -> list[str]:
        """The caller's variables that both read, and that had other values."""
        pairs = ((name, value, other.names.get(name, value)) for name, value in self.names.items())
        return [name for name, own, others in pairs if own is not others and not _are_equal(own, others)]

    def require_own_rows(self) -> None:
        """Refuse to be learned on other rows if some of its values would stay with these."""
        for name, value in self.names.items():
            if isinstance(value, Sized) and not isinstance(value, Mapping | str) and len(value) == len(self.frame):
                raise DataError(
                    f"The formula reads {name}, which is not in the data, and so cannot follow its rows into a "
                    "resample. Make its values a column of the data, and refit."
                )

    def __reduce__(self) -> tuple[Any, ...]:
        imported = {name: path for name, value in self.names.items() if (path := _import_path(value))}
        others = {name: value for name, value in self.names.items() if name not in imported}
        return _learned_again, (self.engine, self.formula, self.frame, others, imported)


def _are_equal(one: Any, other: Any) -> bool:
    """Two copies of a frame may have different columns."""
    if isinstance(one, pd.DataFrame | dict) and isinstance(other, pd.DataFrame | dict):
        return all(_are_equal(one[key], other[key]) for key in one if key in other)
    return one.equals(other) if isinstance(one, pd.Series) else bool(np.array_equal(one, other))


def _import_path(value: Any) -> str | None:
    """For a module, or one of patsy's transforms, neither of which can be pickled."""
    if isinstance(value, ModuleType):
        return value.__name__
    own = vars(sys.modules["patsy"]) if callable(value) and "patsy" in sys.modules else {}
    return next((f"patsy:{name}" for name, other in own.items() if other is value), None)


def _learned_again(engine: str, formula: str, frame: Any, names: Names, imported: dict[str, str]) -> PythonDesign:
    with np.errstate(all="ignore"):
        return PythonDesign(
            engine, formula, frame, {**names, **{name: pkgutil.resolve_name(path) for name, path in imported.items()}}
        )


@dataclass(frozen=True)
class PythonFormula(ExpandedFormula):
    """Its variables are the library's factors, and the library reads any change to it."""

    engine: str = field(kw_only=True)

    def _side(self, part: int) -> str:
        labels = list(map(str, self.terms))
        return " + ".join(labels or ["1"]) if self.intercepts[0] else " + ".join(["0", *labels])

    def updated(self, formula: str) -> tuple[ExpandedFormula, list[str]]:
        left, tilde, right = formula.partition("~")
        if not tilde:
            raise FormulaError(f"{formula!r} has no ~. Write a change as in '. ~ . + age'.")
        # Within brackets, a 0 does not take formulaic's intercept away.
        filled = _with_dots_filled(right, f"({' + '.join(map(str, self.terms))})" if self.terms else self._side(0))
        if filled != right and not self.intercepts[0]:
            filled = f"0 + {filled}"
        whole = f"{_with_dots_filled(left.strip() or '.', self.response)} ~ {filled}"
        with reported(f"{self.engine} could not read the formula"):
            responses, terms = LIBRARIES[self.engine].parse(whole)
        response = " + ".join(factor for term in responses for factor in term)
        keys = tuple(TermKey(0, term) for term in terms if term)
        updated = replace(self, response=response, terms=keys, intercepts=(() in terms,))
        if updated == self and "-" in right and filled != right:
            return updated, [f"The formula removes nothing that the model has. Its terms are {listing(keys, 12)}."]
        return updated, []


def _with_dots_filled(text: str, filling: str) -> str:
    return _DOT.sub(lambda found: found[1] or filling, text)
