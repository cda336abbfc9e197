"""How well predictions match what happened, in rows that the fit has not seen.

A row has the weight w and, under a log link, the exposure e = exp(offset). Gini's index sets the rates y / e against
the mid-ranks r of the predicted rates, with each row counted by w e:

    Σ w y (r − ½), over the same sum with the rows ranked by their own rates.

It is the area between the diagonal and the Lorenz curve, as a share of the most that any predictions could reach. For
single trials that is 2 AUC − 1. With several outcomes, Brier's score sums the squared errors of all the probabilities.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, MemoryRows
from glmlite.errors import DataError, GlmliteError, plural, warn
from glmlite.families import Family, Log
from glmlite.fitting.capabilities import HasChoosers, HasFamily, IsBinary
from glmlite.fitting.distributional.predictions import ScoredRows
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.new_data import require_inputs
from glmlite.fitting.frames.response import Response
from glmlite.fitting.likelihood import null_problem
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.inference.binary_measures import TIED, binary_measures, rank, runs_of
from glmlite.inference.groups import for_scoring
from glmlite.solve.glm.driver import REFIT_CONTROL, solve
from glmlite.solve.newton import Budget


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows' linear predictors, beside their responses."""

    eta: Floats
    y: Floats
    weights: Floats
    freq_weights: Floats
    offset: Floats

    @classmethod
    def of(cls, fitted: HasFamily, data: Any, function: str) -> "Scored":
        """The rows of the fit, or the complete rows of new data."""
        fitted, eta = for_scoring(fitted, data)

        def columns(block: Block) -> Floats:
            return np.array([eta(block), block.y, block.weights, block.freq_weights, block.offset])

        return cls(*fitted.observed(columns, data, function))

    @property
    def total_weights(self) -> Floats:
        return self.weights * self.freq_weights

    def take(self, rows: Ints) -> "Scored":
        return Scored(*(getattr(self, own.name)[rows] for own in fields(self)))

    def usable(self, function: str) -> "Scored":
        """The rows that have weight and a prediction."""
        has_weight = self.total_weights > 0
        _check_predictions(function, np.isnan(self.eta[has_weight]))
        return self.take(np.flatnonzero(has_weight & ~np.isnan(self.eta)))

    def rates(self, family: Family) -> tuple[Floats, Floats]:
        """Each row's predicted mean for a unit of exposure, and its exposure, which is 1 unless `has_exposure`."""
        if not has_exposure(family, self.offset):
            return family.link.inverse(self.eta), np.ones(len(self.eta))
        return np.exp(self.eta - self.offset), np.exp(self.offset)


def has_exposure(family: Family, offset: Floats) -> bool:
    """Whether the offset multiplies the mean, so that what a model predicts is a rate."""
    return isinstance(family.link, Log) and not family.takes_trials and bool(offset.any())


def _check_predictions(function: str, is_unknown: Any) -> None:
    if is_unknown.all():
        raise DataError(f"{function} has no rows to work on: each has a missing value, no weight or no prediction.")
    if is_unknown.any():
        warn(f"{function} leaves out {plural(is_unknown.sum(), 'row')} whose prediction is not estimable.")


def measures_of_means(fitted: HasFamily, scored: Scored, function: str) -> dict[str, float]:
    """For a model with a family. The null model is these rows' own."""
    scored, family = scored.usable(function), fitted.family
    weights, errors = scored.total_weights, scored.y - family.link.inverse(scored.eta)
    measures = {
        "nobs": float(scored.freq_weights.sum()),
        "deviance": _deviance(family, scored, function),
        "null_deviance": _null_deviance(family, scored),
        "rmse": float(np.sqrt(np.average(np.square(errors), weights=weights))),
        "mae": float(np.average(np.abs(errors), weights=weights)),
    }
    if not has(fitted, IsBinary) or (np.abs(scored.y - 0.5) > 0.5).any():
        return measures | {"gini": _gini(family, scored)}
    trials = rank(family.link, scored.eta, weights * scored.y, weights * (1 - scored.y))
    auc = trials.placements().auc
    return measures | {"gini": 2 * auc - 1, "auc": auc} | binary_measures(fitted, trials, is_own_rows=False)


def measures_of_densities(scored: ScoredRows, function: str) -> dict[str, float]:
    """For a distributional model, whose deviance is −2 times its log-likelihood."""
    has_weight, is_unknown = scored.weights * scored.freq_weights > 0, np.isnan(scored.means + scored.log_densities)
    _check_predictions(function, is_unknown[has_weight])
    own = ScoredRows(*(column[has_weight & ~is_unknown] for column in scored))
    errors, weights = own.y - own.means, own.weights * own.freq_weights
    return {
        "nobs": float(own.freq_weights.sum()),
        "deviance": float(-2 * own.freq_weights @ own.log_densities),
        "rmse": float(np.sqrt(np.average(np.square(errors), weights=weights))),
        "mae": float(np.average(np.abs(errors), weights=weights)),
    }


def _deviance(family: Family, scored: Scored, function: str) -> float:
    """Infinite where a prediction rules out what happened."""
    eta, y = scored.eta, scored.y
    mu, (low, high) = family.link.inverse(eta), family.eta_range
    # Within the range, a mean may have rounded to its bound although the deviance is finite.
    is_inside = (low < eta) & (eta < high)
    units = np.where(y == mu, 0.0, family.unit_deviance(y, mu))
    units[is_inside] = family.working_in_tails(y[is_inside], np.ones(is_inside.sum()), eta[is_inside]).deviance
    is_impossible = ~is_inside & (np.isnan(units) | (mu < family.mean_range[0]) | (mu > family.mean_range[1]))
    if outside := int((is_impossible & np.isfinite(eta)).sum()):
        warn(
            f"{function} finds an infinite deviance: in {plural(outside, 'row')} the {family.link.name} link predicts "
            f"a mean that the {family.name} family cannot have. Use another link for predictions that far out."
        )
    return np.inf if is_impossible.any() else float(scored.total_weights @ units)


def _null_deviance(family: Family, scored: Scored) -> float:
    """That of an intercept and the offset; NaN if these give no valid means."""
    y, weights = scored.y, scored.total_weights
    if not scored.offset.any():
        mean = np.full(len(y), np.average(y, weights=weights))
        return float(weights @ family.unit_deviance(y, mean)) if np.ptp(y) else 0.0
    design = Design(Layout.all_dense(np.zeros(0), intercept=False), np.empty((0, len(y))))
    rows = MemoryRows([Block(design, y, scored.weights, scored.freq_weights, scored.weights, scored.offset)])
    try:
        return solve(null_problem(rows, family, intercept=True), Budget(REFIT_CONTROL)).solution.deviance
    except DataError:
        return np.nan


def _gini(family: Family, scored: Scored) -> float:
    predicted, exposure = scored.rates(family)
    weights, rates = scored.total_weights * exposure, scored.y / exposure
    # The centred ranks sum to zero, so this changes nothing but keeps the digits.
    excess = weights * (rates - np.average(rates, weights=weights))

    def concentration(by: Floats) -> float:
        order, starts = runs_of(by)
        sizes, amounts = (np.add.reduceat(own[order], starts) for own in (weights, excess))
        return float(amounts @ (np.cumsum(sizes) - (sizes + sizes.sum()) / 2))

    return float(np.divide(concentration(predicted), concentration(rates)))


def inputs_for(fitted: Fitted, response: Response) -> tuple[Expression, ...]:
    """The expressions that a row must have to be scored."""
    roles = fitted.description.roles
    weightings = filter(None, (roles.weights, roles.freq_weights))
    return *fitted.specification.inputs, response.variable.expression, *weightings


def complete_rows(data: Any, *needed: Expression) -> Table:
    """New data's rows in which none of some expressions is missing."""
    table = Table.of(data, columns_of(*needed))
    require_inputs(table, *needed)
    rows = Selection(needed).rows(table)
    if not len(table) or (rows is not None and not len(rows)):
        raise DataError("The new data has no complete rows. Fill in its missing values.")
    return table if rows is None else table.take(rows)


def counts_of_outcomes(fitted: Fitted, table: Table, rows: Ints, *, once: bool = False) -> Floats:
    """How often each outcome occurred, laid out as `predict` is. With `once`, frequency weights are left out."""
    no_terms = DesignBuilder.plan(replace(fitted.specification, terms=(), intercept=True, offsets=()), 0)
    roles, outcomes = fitted.description.roles, np.arange(len(fitted.outcomes))[:, None]
    preparation = Preparation(no_terms, fitted.frame.response, replace(roles, freq_weights=None) if once else roles)
    if not has(fitted, HasChoosers):
        return preparation.values(
            table, rows, lambda block: block.total_weights * (block.y if block.y.ndim == 2 else block.y == outcomes)
        ).T
    chosen, repeats = preparation.values(table, rows, lambda block: np.array([block.y, block.total_weights]))
    choosers = np.unique(fitted.choosers(table)[rows], return_inverse=True)[1]
    if several := int((np.bincount(choosers, chosen) > 1).sum()):
        raise DataError(f"{plural(several, 'chooser')} chose more than one alternative. Mark one row for each.")
    counts = np.zeros((choosers.max() + 1, len(outcomes)))
    counts[choosers, fitted.alternative.read(table, rows)[rows].astype(np.intp)] = chosen * repeats
    return counts


def predicted_and_observed(fitted: Fitted, data: Any, function: str) -> tuple[Floats, Floats]:
    """Each outcome's probability and count, in the rows of the fit or the complete ones of new data."""
    if data is None:
        frame = fitted.frame.in_memory(function)
        return fitted.predict(None, "response").to_numpy(), counts_of_outcomes(fitted, frame.source, frame.positions)
    if fitted.kept is None:
        raise GlmliteError(
            f"{function} needs to read the response in new data, which a loaded model of several outcomes cannot. "
            "Fit the model again."
        )
    table = complete_rows(data, *inputs_for(fitted, fitted.frame.response), *fitted.frame.schema.roles.keys)
    counts = counts_of_outcomes(fitted, table, np.arange(len(table)))
    return fitted.predict(table, "response").to_numpy(), counts


def measures_of_outcomes(predicted: Floats, counts: Floats, function: str) -> dict[str, float]:
    """For a model of several outcomes, from their probabilities and counts. Tied outcomes share a prediction."""
    has_weight, is_unknown = counts.sum(axis=1) > 0, np.isnan(predicted.sum(axis=1))
    _check_predictions(function, is_unknown[has_weight])
    predicted, counts = predicted[has_weight & ~is_unknown], counts[has_weight & ~is_unknown]
    total, is_likeliest = counts.sum(), np.isclose(predicted, predicted.max(axis=1, keepdims=True), TIED, 0)
    return {
        "nobs": float(total),
        "deviance": float(-2 * counts[counts > 0] @ np.log(predicted[counts > 0])),
        "brier": float((counts * (1 - 2 * predicted + np.square(predicted).sum(axis=1, keepdims=True))).sum() / total),
        "accuracy": float((counts * is_likeliest / is_likeliest.sum(axis=1, keepdims=True)).sum() / total),
    }
