"""Cross-validation: each row is predicted by a fit that has not seen its fold, and all these predictions are scored.

Where a formula learns constants, such as knots, each fold learns its own. Where it does not, a fold is the fit's rows
with other frequency weights, which gives the same predictions.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arguments import generator_of, require_count
from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.values import as_factor
from glmlite.engine import progress
from glmlite.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    GlmliteError,
    SeparationWarning,
    listing,
    plural,
    warn,
)
from glmlite.fitting.capabilities import HasChoosers
from glmlite.fitting.description import Caution
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.clusters import cluster_ids
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.pickling import used_by
from glmlite.fitting.frames.resampled import freq_weights_of, reweighted
from glmlite.fitting.prediction_options import with_neutral_unseen
from glmlite.fitting.result import Result, state_of
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import computed, require_row_wise
from glmlite.formula.specification import Variable
from glmlite.inference.groups import notes_on_groups, outer_groups
from glmlite.inference.resampling.units import (
    Units,
    bound,
    fit_again,
    in_turns,
    labels_of_rows,
    units_of,
    way_of_clustering,
)
from glmlite.inference.scorers import OutOfFold, Scorer, scorer_of
from glmlite.refusals import knows_habits
from glmlite.report import Displayed, Exported, Facts, NamedFrame, NamedSeries, Section

_NAME = "cross_validate"
_NO_ROWS = np.empty(0, dtype=np.intp)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayed, Exported):
    """A model's predictions out of fold, and how well they do.

    Attributes
    ----------
    predictions : pandas.Series or pandas.DataFrame
        As ``model.predict()``, each from the fit that left the row out. A row whose frequency weight was dealt to
        several folds has the mean of theirs.
    scores : pandas.Series
        What `glance` gives on new data, for all the predictions together.
    design : str
        How the rows were split.
    notices : tuple of str
        What went wrong in some folds, if anything did.
    notes : tuple of str
        For a mixed model, how the groups were predicted.
    """

    predictions: Any
    scores: NamedSeries
    design: str
    notices: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def _facts(self) -> Facts:
        scores = tuple(
            (str(name), f"{value:,.10g}" if name == "nobs" else f"{value:.6g}") for name, value in self.scores.items()
        )
        return Facts(f"Cross-validation: {self.design}", scores, (*self.notes, *self.notices))

    def _sections(self) -> list[Section]:
        return self.scores._sections()


class _Fold(NamedTuple):
    """The frame's rows that are held out, and how many observations of each."""

    name: str
    rows: Ints
    freq_weights: Floats
    incomplete: Ints = _NO_ROWS
    """The positions in the data of other rows that have its label."""


class _Predicted(NamedTuple):
    """A fold's predictions, as its `Scorer` gives them, for some of the rows that `predict` has."""

    at: Ints
    values: Floats
    freq_weights: Floats
    unseen: list[str]
    """The levels that only this fold has."""
    is_certain: bool
    """Whether the refit rules out some responses: it is separated, or never saw an outcome."""
    converged: bool


@knows_habits
def cross_validate(model: Result, folds: Any = 10, *, cluster: Any = None, rng: Any = None) -> CrossValidation:
    """Predict each row from a refit without its fold, as ``boot::cv.glm`` does, and score the predictions.

    Each refit learns its own knots and other constants. A mixed model's predicts the groups that it saw with their
    estimated effects, and the others by the mean over the effects' distribution.

    Parameters
    ----------
    model : fitted model
    folds : int, str or array, default 10
        A number of random folds; or each row's fold, as a column's name, an expression or an array.
    cluster : str, array or False, optional
        Random folds keep these clusters whole. The default is the fit's clusters if it has any, or a mixed model's
        outermost groups. False ignores these.
    rng : int or numpy.random.Generator, optional
        For random folds.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.cross_validate(model, np.arange(189) % 5).scores[["deviance", "auc"]].round(2).to_dict()
    {'deviance': 227.79, 'auc': 0.61}
    """
    fitted = state_of(model, _NAME, Fitted).require_no_design(_NAME)
    scorer = scorer_of(fitted, _NAME)
    frame = fitted.frame.in_memory(_NAME)
    require_row_wise(*fitted.specification.inputs, use="carried to rows that are held out")
    with fitted.computing("Cross-validating"):
        if isinstance(folds, Number):
            split, design = _random_folds(fitted, frame, folds, cluster, rng)
        elif cluster is not None or rng is not None:
            raise GlmliteError("cluster= and rng= are for random folds. Leave them out, or give folds= as a number.")
        else:
            split, design = _given_folds(fitted, frame, folds)
        refits = _Refits.of(fitted, frame, scorer)
        pending = in_turns(refits.predicted, split, fitted)
        found = [next(pending) for _ in progress.counted(split, "fold")]
        predictions, scores, unpredicted = _scored(scorer, frame, found)
    cautions = _cautions(split, found, unpredicted)
    for message, category in cautions:
        warn(message, category)
    heading, notices = [f"Cross-validation: {design}", f"Model: {fitted.label}"], tuple(text for text, _ in cautions)
    notes = notes_on_groups(fitted, is_own_rows=False)
    titled = NamedSeries.of(pd.Series(scores, dtype=float), heading, notes=(*notes, *notices))
    return CrossValidation(predictions, titled, design, notices, notes)


def _units(fitted: Fitted, frame: MemoryFrame, cluster: Any) -> Units:
    """Of crossed groupings, only one can be kept whole. That with the most groups leaves each refit the most."""
    if cluster is None and (outer := outer_groups(fitted)):
        name, codes = next(iter(outer.items()))
        return replace(units_of(fitted, *bound(frame, codes, "cluster", name)), noun="group")
    return units_of(fitted, *way_of_clustering(frame, cluster, "Name one with cluster=, or give folds= as labels."))


def _random_folds(fitted: Fitted, frame: MemoryFrame, count: Any, cluster: Any, rng: Any) -> tuple[list[_Fold], str]:
    units = _units(fitted, frame, cluster)
    if isinstance(count, int | np.integer) and count > units.total:
        raise GlmliteError(f"folds={count} is more than the fit's {units.in_words}. Use fewer.")
    require_count("folds", count, 2, units.total)
    folds = []
    for number, counts in enumerate(units.deal(count, generator_of(rng))):
        freq_weights = units.freq_weights(counts)
        # Rows without weight are in no fit, so any fold can predict them.
        rows = np.flatnonzero((freq_weights > 0) | (number == 0 and units.of_rows(np.ones_like(counts)) == 0))
        folds.append(_Fold(str(number + 1), rows, freq_weights[rows]))
    return folds, f"{count:,} random folds of {units.in_words}"


def _given_folds(fitted: Fitted, frame: MemoryFrame, given: Any) -> tuple[list[_Fold], str]:
    if not isinstance(given, str) and np.ndim(given) != 1:
        raise GlmliteError("folds must be a number, a column's name, or a label for each row.")
    frame, expression = bound(frame, given, "folds")
    choosers = fitted.choosers(frame.source)[frame.positions] if has(fitted, HasChoosers) else None
    codes, ids = pd.factorize(labels_of_rows(expression, frame, choosers, "chooser"))
    if len(ids) < 2:
        raise DataError(
            f"{expression.label} is the same in every row, which leaves none to fit. Give two or more labels."
        )
    value, freq_weights = computed(expression, frame.source), _freq_weights(frame)
    labels, incomplete = as_factor(value, expression.label).labels(), _incomplete(frame)
    others = cluster_ids(value, expression.label)[incomplete]
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    folds = [
        _Fold(str(labels[frame.positions[rows[0]]]), rows, freq_weights[rows], incomplete[others == own])
        for own, rows in zip(ids, members, strict=True)
    ]
    return folds, f"{len(folds):,} given folds" + (f", by {given}" if isinstance(given, str) else "")


def _freq_weights(frame: MemoryFrame) -> Floats:
    own = freq_weights_of(frame)
    return np.ones(frame.rows_held) if own is None else own


def _incomplete(frame: MemoryFrame) -> Ints:
    """The subset's rows that lack a variable. As in R, they are in no fit, but count towards its knots."""
    table, every = frame.source, np.arange(len(frame.source))
    if (complete := Selection(tuple(used_by(frame.schema))).rows(table)) is None:
        return _NO_ROWS
    wanted = Selection((), frame.schema.roles.subset).rows(table)
    return np.setdiff1d(every if wanted is None else wanted, complete)


def _rows_of_predictions(fitted: Fitted, frame: MemoryFrame) -> Ints:
    """For each of the frame's rows, its row in `predict`."""
    if not has(fitted, HasChoosers):
        return np.arange(frame.rows_held)
    return np.unique(fitted.choosers(frame.source)[frame.positions], return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class _Refits:
    """What every fold's refit needs, for each of the frame's rows."""

    fitted: Fitted
    frame: MemoryFrame
    freq_weights: Floats
    predicted_at: Ints
    factors: Mapping[Variable, Ints]
    incomplete: Ints
    scorer: Scorer

    @classmethod
    def of(cls, fitted: Fitted, frame: MemoryFrame, scorer: Scorer) -> "_Refits":
        table, rows = frame.source, frame.positions
        variables = (own for own in fitted.specification.all_variables if own not in fitted.neutral_factors)
        factors = {own: own.read(table, rows)[rows].astype(np.intp) for own in variables if own.levels}
        return cls(
            fitted,
            frame,
            _freq_weights(frame),
            _rows_of_predictions(fitted, frame),
            factors,
            _incomplete(frame),
            scorer,
        )

    def predicted(self, fold: _Fold) -> _Predicted:
        left = self.freq_weights.copy()
        left[fold.rows] -= fold.freq_weights
        is_unseen, unseen = self._unseen(fold, left > 0)
        at, first = np.unique(self.predicted_at[fold.rows], return_index=True)
        is_known = np.isin(at, self.predicted_at[fold.rows[is_unseen]], invert=True)
        values = np.full((len(at), self.scorer.width), np.nan)
        try:
            refit = self._refit(fold, left)
            if is_known.any():
                rows = fold.rows[np.isin(self.predicted_at[fold.rows], at[is_known])]
                values[is_known] = self.scorer.of_fold(refit, self.frame.source.take(self.frame.positions[rows]))
        except GlmliteError as error:
            raise type(error)(f"Without fold {fold.name}: {error.args[0]}") from error
        is_certain = bool(refit.solution.recession) or refit.outcomes != self.fitted.outcomes
        return _Predicted(at, values, fold.freq_weights[first], unseen, is_certain, refit.converged)

    def _unseen(self, fold: _Fold, is_left: Bools) -> tuple[Bools, list[str]]:
        """Which of a fold's rows have a level that no other row has, and these levels."""
        is_unseen, names = np.zeros(len(fold.rows), dtype=bool), []
        for variable, codes in self.factors.items():
            levels, own = variable.levels or (), codes[fold.rows]
            is_new = np.bincount(codes[is_left], minlength=len(levels))[own] == 0
            is_unseen |= is_new
            names += [f"{levels[code]!r} of {variable.label}" for code in np.unique(own[is_new])]
        return is_unseen, names

    def _refit(self, fold: _Fold, left: Floats) -> Fitted:
        fitted, frame = self.fitted, self.frame
        if not fitted.learns:
            return fit_again(fitted, reweighted(frame, left))
        if left[fold.rows].any():
            fitted = replace(fitted, kept=replace(fitted.training, frame=reweighted(frame, left)))
        rows = np.union1d(frame.positions[left > 0], np.setdiff1d(self.incomplete, fold.incomplete))
        # A level may be inside a variable, as a group is in ave(x, g), where `_unseen` does not see it.
        return with_neutral_unseen(fitted.refit_on(rows, {"cov_type": None, **fitted.same_method}))


def _scored(scorer: Scorer, frame: MemoryFrame, found: list[_Predicted]) -> tuple[Any, dict[str, float], int]:
    """The predictions as `predict` has them, their scores, and how many rows have none."""
    at, values, freq_weights = (
        np.concatenate(each) for each in zip(*((own.at, own.values, own.freq_weights) for own in found), strict=True)
    )
    is_known = ~np.isnan(values).any(axis=1)
    if not is_known.any():
        raise DataError(
            "No fold can be predicted from the others, as when each has a level of its own. Use other folds."
        )
    scores = scorer.of_folds(frame, OutOfFold(at[is_known], values[is_known], freq_weights[is_known]))
    means, fitted = [_means(at, column, freq_weights) for column in scorer.predictions(values).T], scorer.fitted
    if fitted.outcomes:
        predictions: Any = NamedFrame(np.transpose(means), fitted.fittedvalues.index, list(fitted.outcomes))
    else:
        predictions = pd.Series(means[0], frame.index, name="fit")
    return predictions, scores, len(np.unique(at[~is_known]))


def _means(at: Ints, values: Floats, freq_weights: Floats) -> Floats:
    """Each row's mean over the folds that have a part of it."""
    weights = np.where(freq_weights > 0, freq_weights, 1.0)
    return np.asarray(np.bincount(at, weights * values) / np.bincount(at, weights))


def _cautions(folds: list[_Fold], found: list[_Predicted], unpredicted: int) -> list[Caution]:
    def named(flags: Iterable[bool]) -> str:
        names = [fold.name for fold, flag in zip(folds, flags, strict=True) if flag]
        return f"fold{'s' * (len(names) > 1)} {listing(names, quote=False)}" if names else ""

    cautions: list[Caution] = []
    if unpredicted:
        levels = listing(dict.fromkeys(level for own in found for level in own.unseen), quote=False)
        cause = (
            f"have what no other fold has, such as the level {levels}"
            if levels
            else "are not estimable from the other folds"
        )
        message = f"The scores leave out {plural(unpredicted, 'prediction')}, given as NaN: their rows {cause}."
        cautions.append((f"{message} Merge rare levels, or use other folds.", DataWarning))
    if names := named(own.is_certain for own in found):
        message = f"The fit without {names} is separated or lacks an outcome, so the deviance may be infinite."
        cautions.append((message, SeparationWarning))
    if names := named(not own.converged for own in found):
        cautions.append(
            (f"The fit did not converge without {names}, so the scores are unreliable.", ConvergenceWarning)
        )
    return cautions
