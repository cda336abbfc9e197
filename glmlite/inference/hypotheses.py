"""Tests and intervals for expressions in the coefficients' names."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import FormulaError, GlmliteError, listing, suggestion
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.labels import name_label
from glmlite.formula.parser import parse_expression
from glmlite.formula.sample import Sample
from glmlite.formula.syntax import Node, names_in
from glmlite.formula.table import Table
from glmlite.formula.values import numbers
from glmlite.inference.estimate_tables import estimate_table
from glmlite.inference.statistics import chi_squared_tail, quadratic_form
from glmlite.models.arguments import as_list
from glmlite.models.estimates import Estimates
from glmlite.models.result import Result, require_model
from glmlite.report import HypothesisTest, TitledFrame

_EQUALS = re.compile(r"`(?:[^`\\]|\\.)*`|\([^()]*\)|(?<![<>!])(==?)")


def wald_test(model: Result, hypotheses: str | Sequence[str]) -> HypothesisTest:
    """Test restrictions on the coefficients jointly, as ``car::linearHypothesis`` does.

    Parameters
    ----------
    model : fitted model
        Its covariance is used, robust or not.
    hypotheses : str or list of str
        Equations in the coefficients' names, such as ``"factor(race)2 = factor(race)3"``. One without ``=``
        is equal to zero. They need not be linear. A term's label stands for all its coefficients.

    Returns
    -------
    HypothesisTest
        With a χ² ``statistic``, its ``df`` and the ``pvalue``.
    """
    require_model(model, "wald_test")
    estimates = model.estimates
    texts = [each for text in _texts(hypotheses) for each in _coefficients_of_term(estimates, text) or [text]]
    values, gradients = _linearise(estimates, [_as_difference(_quote_names(text, estimates.names)) for text in texts])
    if np.isnan(values).any():
        raise GlmliteError(
            f"{listing(np.array(texts)[np.isnan(values)])} is undefined, or rests on an aliased or infinite "
            "coefficient, so it has no Wald test. Compare models with gl.anova, or use method='firth'."
        )
    covariance = estimates.covariance.between(gradients)
    if (is_unknown := np.isnan(covariance.diagonal())).any():
        raise GlmliteError(
            f"{listing(np.array(texts)[is_unknown])} has no standard error in this model, and so no Wald test. "
            "See the model's summary for the cause, or compare models with gl.anova."
        )
    statistic, df = quadratic_form(values, covariance)
    if np.isnan(statistic):
        raise GlmliteError(
            "The hypotheses contradict each other, say nothing about the coefficients, or are more than the "
            "covariance can bear. Restate them."
        )
    p_value = float(chi_squared_tail(np.array(statistic), np.array(df)))
    return HypothesisTest("Wald test", "; ".join(texts), statistic, df, p_value)


def delta_method(model: Result, expressions: str | Sequence[str], *, level: float = 0.95) -> pd.DataFrame:
    """Estimate functions of the coefficients, with standard errors, as ``car::deltaMethod`` does.

    Parameters
    ----------
    model : fitted model
    expressions : str or list of str
        R expressions in the coefficients' names, such as ``"-(Intercept) / dose"``. Backticks are optional.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        A row of estimates for each expression; NaN if it rests on an aliased or infinite coefficient.
    """
    require_model(model, "delta_method")
    estimates = model.estimates
    texts = _texts(expressions)
    values, gradients = _linearise(estimates, [_quote_names(text, estimates.names) for text in texts])
    table = estimate_table(values, estimates.covariance.of_each(gradients), pd.Index(texts), level)
    return TitledFrame.of(table, ["Delta method"])


def _texts(given: str | Sequence[str]) -> list[str]:
    texts = as_list(given)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise GlmliteError("Give an expression in the coefficients' names as a string, or a list of them.")
    return texts


def _coefficients_of_term(estimates: Estimates, label: str) -> list[str]:
    """Those that are not aliased; none if `label` is no term's."""
    columns = () if label in estimates.names else estimates.terms.get(label, ())
    return [estimates.names[column] for column in columns if not np.isnan(estimates.values[column])]


def _quote_names(text: str, names: Sequence[str]) -> str:
    """Put backticks round the coefficients' names, which are often not R syntax, longest first."""
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    patterns = (rf"(?<![\w.]){re.escape(name)}" + r"(?![\w.(])" * name[-1].isalnum() for name in present)
    # What is already in backticks stays as it is, unless the backticks are part of a name.
    pattern = "|".join([*(f"(?:{pattern})" for pattern in patterns), r"`(?:[^`\\]|\\.)*`"])
    return re.sub(pattern, lambda match: name_label(match[0]) if match[0] in present else match[0], text)


def _as_difference(equation: str) -> str:
    signs = [match for match in _EQUALS.finditer(equation) if match[1]]
    if len(signs) > 1:
        raise FormulaError(f"{equation!r} has more than one =. Give each equation as its own item of a list.")
    return f"({equation[: signs[0].start()]}) - ({equation[signs[0].end() :]})" if signs else equation


def _linearise(estimates: Estimates, texts: list[str]) -> tuple[Floats, Floats]:
    """Values and gradients, from the estimate and small steps to each side of it."""
    positions = {name: position for position, name in enumerate(estimates.names)}
    variables = caller_names()
    values = np.full(len(texts), np.nan)
    gradients = np.zeros((len(texts), len(positions)))
    for number, text in enumerate(texts):
        node = parse_expression(text)
        names = _coefficients_in(node, positions, variables)
        if not names:
            raise FormulaError(f"{text!r} does not depend on a coefficient. They are {listing(positions, 12)}.")
        used = [positions[name] for name in names]
        at = estimates.values[used]
        if not np.isfinite(at).all():
            continue
        steps = _steps(at, np.nan_to_num(estimates.errors[used]))
        points = at + np.vstack([np.zeros(len(used)), np.diag(steps), -np.diag(steps)])
        with np.errstate(all="ignore"):
            found = np.array([_value_at(node, pd.DataFrame([point], columns=names), variables) for point in points])
            above, below = found[1:].reshape(2, -1)
            values[number] = found[0]
            gradients[number, used] = (above - below) / (2 * steps)
    return values, gradients


def _coefficients_in(node: Node, known: Collection[str], variables: Mapping[str, Any]) -> list[str]:
    """Those that an expression names. Any other name must be pi, or a number of the caller's."""
    names = list(dict.fromkeys(names_in(node)))
    for name in names:
        if name not in known and name != "pi" and not isinstance(variables.get(name), int | float | np.number):
            raise FormulaError(
                f"{name!r} is not a coefficient.{suggestion(name, known)} They are {listing(known, 12)}."
            )
    return [name for name in names if name in known]


def _steps(at: Floats, errors: Floats) -> Floats:
    """Short beside the standard error, and beside an estimate near zero, where a ratio or a log bends sharply."""
    is_near_zero = (at != 0) & (np.abs(at) < errors)
    scales = np.where(
        is_near_zero, np.maximum(np.abs(at), 1e-3 * errors), np.maximum(errors, 1e-3 * np.abs(at)) + 1e-300
    )
    return 1e-5 * scales


def _value_at(node: Node, point: pd.DataFrame, variables: Mapping[str, Any]) -> float:
    """Each point is a table of its own, or a summary such as ``max(a, b)`` would run over all the points."""
    table = Table(point)
    found = np.ravel(numbers(Binding(Sample(table), variables).bind(node).evaluate(table), node.text))
    if len(found) != 1:
        raise FormulaError(f"{node.text} gives {len(found)} numbers. Give each expression as its own item of a list.")
    return float(found[0])
