"""Tests and intervals for expressions in the coefficients' names, by the delta method.

Functions h(β) with the Jacobian H have the covariance H V H', and Wald's statistic for their being zero is
h'(H V H')⁻¹h, on as many degrees of freedom as are independent. H comes from central differences.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import as_list
from glmlite.arrays import Floats, Ints, finite_or_zero
from glmlite.data.table import Table
from glmlite.data.text import name_label
from glmlite.data.values import numbers
from glmlite.effects.delta import estimate_table
from glmlite.engine.machine import require_memory
from glmlite.engine.split import one_in_each_row
from glmlite.errors import FormulaError, GlmliteError, listing, suggestion, warn
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.result import Result, tested_state_of
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.parser import Call, Node, names_in, nodes_in, parse_expression
from glmlite.formula.sample import Sample
from glmlite.inference.significance import NO_COLUMNS, Wald, has_logged, wald_statistic
from glmlite.refusals import knows_habits
from glmlite.report import HypothesisTest, TitledFrame
from glmlite.solve.covariance import Covariance

# Its one group is an = or == outside backticks and innermost brackets, which the other branches skip.
_EQUALS = re.compile(r"`(?:[^`\\]|\\.)*`|\([^()]*\)|(?<![<>!])(==?)")
# A restriction is implied by others if they leave less than this share of its gradient, which is a difference quotient.
_IMPLIED = 1e-6
# An implied restriction's value must follow from the others' too, with room for the errors of several gradients.
_CONSISTENT = 10 * _IMPLIED
# A central difference is most exact with a step near the cube root of the machine's epsilon.
_STEP = 1e-5
# A step's scale is at least this share of the larger of the estimate and its error, or rounding would swamp it.
_LEAST_SCALE = 1e-3
# A term with more coefficients is stated by its label, to keep the hypothesis readable.
_MOST_NAMES_SHOWN = 12


@knows_habits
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
        With a χ² ``statistic``, its ``df`` and the ``pvalue``. They are NaN, with a warning, for more
        restrictions than a clustered covariance can test. A survey's statistic is F, with the design's ``df_resid``.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> round(gl.wald_test(model, "tensionM = tensionH").pvalue, 4)
    0.0039
    """
    fitted = tested_state_of(model, "wald_test")
    estimates = fitted.estimates
    texts = _texts(hypotheses)
    if has(fitted, HasSmooths) and (labels := [own for text in texts for own in fitted.labels_for(text)]):
        return _of_smooth(fitted, labels[0], is_alone=len(texts) == len(labels) == 1)
    named = [_estimated_columns(estimates, text) for text in texts]
    columns = np.unique(np.concatenate(named))
    equations = [text for text, own in zip(texts, named, strict=True) if not len(own)]
    differences = [_as_difference(_quote_names(text, estimates.names)) for text in equations]
    values, gradients = _linearise(estimates, differences)
    _note_logged(fitted, differences)
    undefined = [estimates.names[column] for column in columns if np.isinf(estimates.values[column])]
    undefined += compress(equations, ~np.isfinite(values) | ~np.isfinite(gradients).all(axis=1))
    if undefined:
        raise GlmliteError(
            f"{listing(undefined)} is undefined, or rests on an aliased or infinite coefficient, so it has no Wald "
            "test. Compare models with gl.anova, or fit with prior= or method='firth'."
        )
    with fitted.computing("Testing"):
        values, covariance = _restrictions(estimates, columns, values, gradients)
        statistic = wald_statistic(fitted, values, covariance)
    stated = "; ".join(_spelt_out(estimates, text, own) for text, own in zip(texts, named, strict=True))
    test = Wald(np.nan if has_logged(fitted, columns) else statistic, len(values), fitted.design_df)
    below = test.df_resid if fitted.has_design else None
    return HypothesisTest("Wald test", stated, test.shown, test.df, test.p_value, df_resid=below)


@knows_habits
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

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.delta_method(model, "exp(10 * lwt)")["estimate"].round(3).to_dict()
    {'exp(10 * lwt)': 0.875}
    """
    fitted = tested_state_of(model, "delta_method")
    estimates = fitted.estimates
    texts = _texts(expressions)
    quoted = [_quote_names(text, estimates.names) for text in texts]
    values, gradients = _linearise(estimates, quoted)
    _note_logged(fitted, quoted)
    table = estimate_table(values, estimates.covariance.of_each(gradients), pd.Index(texts), level, df=fitted.design_df)
    return TitledFrame.of(table, ["Delta method"], rows="term")


def _note_logged(fitted: Fitted, texts: list[str]) -> None:
    """Warn of an expression that sets a logarithm beside other coefficients, as a plain willingness to pay would."""
    logarithms = set(fitted.estimates.names_where(fitted.logged))
    for text in texts if logarithms else ():
        node = parse_expression(text)
        inside = (
            own
            for call in nodes_in(node)
            if isinstance(call, Call) and call.function == "exp"
            for own in names_in(call)
        )
        if (logged := sorted(logarithms & set(names_in(node)) - set(inside))) and len(set(names_in(node))) > 1:
            warn(
                f"The coefficient {listing(logged)} is the mean logarithm of a lognormal taste, and not the taste. Put "
                "it inside exp() for the median's size, or use the model's willingness_to_pay."
            )


def _of_smooth(fitted: HasSmooths, label: str, *, is_alone: bool) -> HypothesisTest:
    """The summary's test. One on all the smooth's coefficients would count those that the penalty holds at zero."""
    if not is_alone:
        raise GlmliteError(
            f"{label} is a smooth, whose test cannot be joined with others. Compare models with gl.anova."
        )
    _, df, statistic, p_value = fitted.smooth_frame().loc[[label]].to_numpy()[0]
    scaled = statistic if np.isinf(fitted.estimates.df) else statistic * df
    return HypothesisTest("Wald test", f"{label} = 0", scaled, df, p_value)


def _texts(given: str | Sequence[str]) -> list[str]:
    texts = as_list(given)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise GlmliteError("Give an expression in the coefficients' names as a string, or a list of them.")
    return texts


def _estimated_columns(estimates: Estimates, text: str) -> Ints:
    """Those of a term or a coefficient that are not aliased; none if `text` is an expression."""
    columns = estimates.columns_named(text)
    return NO_COLUMNS if columns is None else columns[~np.isnan(estimates.values[columns])]


def _spelt_out(estimates: Estimates, text: str, columns: Ints) -> str:
    if len(columns) > _MOST_NAMES_SHOWN:
        return f"the {len(columns):,} coefficients of {text}"
    return "; ".join(estimates.names[column] for column in columns) or text


def _restrictions(estimates: Estimates, columns: Ints, values: Floats, gradients: Floats) -> tuple[Floats, Covariance]:
    """Some coefficients and some linearised equations, less those that the others imply, with their covariance."""
    if not len(values):
        return estimates.values[columns], estimates.covariance.of_columns(columns)
    require_memory(8 * gradients.size, f"A joint test of {len(values):,} equations", "Test fewer at once.")
    units, tested = _natural_units(estimates), estimates.values[columns]
    norms = np.linalg.norm(gradients * units, axis=1)
    # What the equations say beyond the coefficients' being zero.
    values, gradients = values - gradients[:, columns] @ tested, gradients.copy()
    gradients[:, columns] = 0.0
    kept = _independent(values, gradients * units, norms, np.abs(tested / units[columns]).max(initial=0.0))
    rows = [one_in_each_row(np.ones(len(columns)), columns, len(units)), scipy.sparse.csr_array(gradients[kept])]
    return np.r_[tested, values[kept]], estimates.covariance.of_combinations(scipy.sparse.vstack(rows, format="csr"))


def _independent(values: Floats, gradients: Floats, norms: Floats, largest: float) -> Ints:
    """Restrictions that imply all the others. `gradients` are in units of about a standard error.

    `norms` are their lengths before the tested coefficients were taken out, and `largest` is the most that one is.
    """
    if norms.all():
        triangle, order = scipy.linalg.qr(gradients.T / norms, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > _IMPLIED)
        scaled = (values / norms)[order]
        implied = np.linalg.solve(triangle[:rank, :rank].T, scaled[:rank]) @ triangle[:rank]
        if np.abs(implied - scaled).max() <= _CONSISTENT * (1 + max(np.abs(scaled).max(), largest)):
            return np.sort(order[:rank])
    raise GlmliteError("The hypotheses contradict each other, or say nothing about the coefficients. Restate them.")


def _natural_units(estimates: Estimates) -> Floats:
    """The standard errors, and something of the estimate's size where there is none."""
    return np.where(estimates.errors > 0, estimates.errors, 1 + np.abs(finite_or_zero(estimates.values)))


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
    known, variables, units = dict.fromkeys(estimates.names), caller_names(), _natural_units(estimates)
    require_memory(3 * len(texts) * len(units), f"Evaluating {len(texts):,} expressions", "Give fewer at once.")
    values = np.full(len(texts), np.nan)
    gradients = np.zeros((len(texts), len(units)))
    for number, text in enumerate(texts):
        node = parse_expression(text)
        names = _coefficients_in(node, known, variables)
        if not names:
            raise FormulaError(f"{text!r} does not depend on a coefficient. They are {listing(known, 12)}.")
        used = list(map(estimates.column_of, names))
        at = estimates.values[used]
        if not np.isfinite(at).all():
            continue
        steps = _steps(at, units[used])
        points = at + np.vstack([np.zeros(len(used)), np.diag(steps), -np.diag(steps)])
        with np.errstate(all="ignore"):
            tables = (Table(pd.DataFrame([point], columns=names)) for point in points)
            found = np.array([_value_at(node, text, table, variables) for table in tables])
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
    """Short beside the standard error, and beside an estimate near zero, where a ratio or a log curves sharply."""
    is_near_zero = (at != 0) & (np.abs(at) < errors)
    scales = np.where(
        is_near_zero, np.maximum(np.abs(at), _LEAST_SCALE * errors), np.maximum(errors, _LEAST_SCALE * np.abs(at))
    )
    return _STEP * scales


def _value_at(node: Node, source: str, table: Table, variables: Mapping[str, Any]) -> float:
    """Each point is a table of its own, or a summary such as ``max(a, b)`` would run over all the points."""
    found = np.ravel(numbers(Binding(Sample(table), variables).expression(node, source).evaluate(table), node.text))
    if len(found) != 1:
        raise FormulaError(f"{node.text} gives {len(found)} numbers. Give each expression as its own item of a list.")
    return float(found[0])
