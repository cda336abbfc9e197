"""What glmlite asks of patsy and of formulaic, in one form. Each is imported when a formula is handed to it."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import pandas as pd

Names = Mapping[str, Any]
Factors = tuple[str, ...]
"""A term's factors, which in these libraries are all its variables, each as a formula would write it."""

# The filters of warnings belong to the process, and folds are predicted in threads.
_FILTERS = threading.RLock()


class Columns(NamedTuple):
    """The response or one term, as the library learned it."""

    factors: Factors
    values: pd.DataFrame
    """In the rows that the library kept."""
    levels: dict[str, Sequence[Any]]
    """Those of each factor that is categorical."""
    build: Callable[[pd.DataFrame, Names], pd.DataFrame]
    """Gives the same columns for the complete rows of another frame."""


class Library(Protocol):
    """A reader of formulas. The intercept is the term that has no factors."""

    def parse(self, formula: str) -> tuple[list[Factors], list[Factors]]:
        """The terms on each side."""

    def learn(self, formula: str, frame: pd.DataFrame, names: Names) -> tuple[Columns, list[Columns]]:
        """The response and the terms."""


class _Patsy:
    def parse(self, formula: str) -> tuple[list[Factors], list[Factors]]:
        import patsy

        described = patsy.ModelDesc.from_formula(formula)
        return list(map(self._factors, described.lhs_termlist)), list(map(self._factors, described.rhs_termlist))

    def learn(self, formula: str, frame: pd.DataFrame, names: Names) -> tuple[Columns, list[Columns]]:
        import patsy

        y, X = patsy.dmatrices(formula, frame, eval_env=patsy.EvalEnvironment([names]), return_type="dataframe")
        whole = X.design_info
        terms = [self._columns(whole.subset([term]), X.iloc[:, part]) for term, part in whole.term_slices.items()]
        return self._columns(y.design_info, y), terms

    @staticmethod
    def _factors(term: Any) -> Factors:
        return tuple(factor.name() for factor in term.factors)

    def _columns(self, design: Any, values: pd.DataFrame) -> Columns:
        factors = tuple(factor for term in design.terms for factor in self._factors(term))
        levels = {factor.name(): own.categories for factor, own in design.factor_infos.items() if own.categories}
        return Columns(factors, values, levels, partial(self._build, design))

    @staticmethod
    def _build(design: Any, frame: pd.DataFrame, names: Names) -> Any:
        """A design of patsy's holds the caller's names itself."""
        import patsy

        return patsy.build_design_matrices([design], frame, return_type="dataframe")[0]


class _Formulaic:
    def parse(self, formula: str) -> tuple[list[Factors], list[Factors]]:
        import formulaic

        parsed: Any = formulaic.Formula(formula)
        left, right = getattr(parsed, "lhs", []), getattr(parsed, "rhs", parsed)
        return list(map(self._factors, left)), list(map(self._factors, right))

    def learn(self, formula: str, frame: pd.DataFrame, names: Names) -> tuple[Columns, list[Columns]]:
        import formulaic

        made: Any = formulaic.model_matrix(formula, frame, context=names)
        y, X = getattr(made, "lhs", None), getattr(made, "rhs", None)
        if not (isinstance(y, pd.DataFrame) and isinstance(X, pd.DataFrame)):
            raise ValueError("it needs one response and one right side, as in y ~ x")
        whole: Any = X.model_spec
        terms = [self._columns(whole.subset([term]), X.iloc[:, part]) for term, part in whole.term_indices.items()]
        return self._columns(y.model_spec, y), terms

    @staticmethod
    def _written(factor: Any) -> str:
        code = str(factor.expr)
        if factor.eval_method.value == "lookup":
            return code if code.isidentifier() else f"`{code}`"
        # A call, whatever follows it, is Python as it stands. Anything else needs braces.
        import formulaic

        try:
            reread = [each.expr for term in formulaic.Formula(f"0 + {code}") for each in term.factors]
        except Exception:
            reread = []
        return code if factor.eval_method.value == "literal" or reread == [code] else f"{{{code}}}"

    def _factors(self, term: Any) -> Factors:
        return () if term == "1" else tuple(map(self._written, term.factors))

    def _columns(self, specification: Any, values: Any) -> Columns:
        states, terms = specification.encoder_state, specification.terms
        levels = {
            self._written(factor): states[factor.expr][1]["categories"]
            for term in terms
            for factor in term.factors
            if factor.expr in states and "categories" in states[factor.expr][1]
        }
        factors = tuple(factor for term in terms for factor in self._factors(term))
        return Columns(factors, getattr(values, "__wrapped__", values), levels, partial(self._build, specification))

    @staticmethod
    def _build(specification: Any, frame: pd.DataFrame, names: Names) -> Any:
        from formulaic.errors import DataMismatchWarning

        # A level that it never saw would get the reference level's prediction.
        with _FILTERS, warnings.catch_warnings(action="error", category=DataMismatchWarning):
            return specification.get_model_matrix(frame, context=names).__wrapped__


LIBRARIES: dict[str, Library] = {"patsy": _Patsy(), "formulaic": _Formulaic()}
