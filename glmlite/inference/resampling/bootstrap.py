"""The bootstrap: the model again on samples of its units, drawn with replacement, or on responses drawn from it.

The standard error is the draws' standard deviation. The interval's ends are their order statistics at the ranks
(n + 1) α / 2 and (n + 1) (1 − α / 2), interpolated. Each draw has a stream of random numbers of its own, so that it is
the same whichever thread makes it, and whatever is computed from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arguments import require_count
from glmlite.arrays import Floats, Ints
from glmlite.data.quantiles import interpolated, quantile_ranks
from glmlite.engine import progress
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, plural, type_name, warn
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.resampled import blocks_of_rows, repeated, reweighted
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.resampling.parametric import Samples, on_drawn_responses
from glmlite.inference.resampling.units import Units, fit_again, in_turns, units_of, way_of_clustering
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.inference.simulation import generator_of
from glmlite.refusals import knows_habits
from glmlite.report import Exported, NamedFrame, Section, TitledFrame
from glmlite.solve.glm.reweighted import Reweighting
from glmlite.solve.separation import signs_of_coefficients

# Far more than any interval needs, so a larger number is a mistake.
MOST_DRAWS = 10_000_000
# Hyndman and Fan's definition that puts the quantile p at the rank (n + 1) p.
_PERCENTILES = 6
_TROUBLES = ["separated", "deficient", "failed", "singular"]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Exported):
    """A statistic's bootstrap distribution. It shows and exports as its table.

    Attributes
    ----------
    table : pandas.DataFrame
        The fit's own ``estimate``, the draws' ``std_error``, and the percentile interval ``conf_low`` to ``conf_high``.
    draws : pandas.DataFrame
        A row for every draw: ±inf where separation makes a value infinite, and NaN where the draw gives none.
    troubles : pandas.DataFrame
        For every draw, whether it was ``separated``, was ``deficient`` in rank, as when a level is absent, or
        ``failed``; and for a mixed model, whether it was ``singular``, which is an ordinary estimate.
    separated, deficient, failed, singular : int
        How many were.
    """

    table: TitledFrame
    draws: pd.DataFrame
    troubles: pd.DataFrame
    separated: int
    deficient: int
    failed: int
    singular: int

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def _sections(self) -> list[Section]:
        return self.table._sections()


class _Draw(NamedTuple):
    """What became of one draw. `found` is its fit, until that is replaced by the statistic's values."""

    found: Any = None
    is_separated: bool = False
    is_deficient: bool = False
    failure: str | None = None
    is_singular: bool = False


@knows_habits
def bootstrap(
    model: Result,
    n: int = 1000,
    *,
    statistic: Callable[[Any], Any] | None = None,
    cluster: Any = None,
    level: float = 0.95,
    rng: Any = None,
) -> Bootstrap:
    """Fit a model to samples of its rows, drawn with replacement, as ``boot::boot`` does.

    A mixed model's bootstrap is parametric, as lme4's ``bootMer``: each draw has new effects for the groups and new
    responses, as from `simulate`, and is fitted by the model's own method.

    Every draw keeps the fit's levels, knots and other constants, so that a coefficient means the same in all.

    Parameters
    ----------
    model : fitted model
    n : int, default 1000
        The number of draws.
    statistic : function, optional
        Given a fitted model, it returns a number, or several as a Series, a dict or an array. It is called with
        `model`, and then with each draw's fit in turn. The default is the coefficients, and after them a mixed model's
        variance parameters.
    cluster : str, array or False, optional
        Draw whole clusters. The default is the fit's clusters if it has any, which False ignores. It is not for a
        mixed model.
    level : float, default 0.95
    rng : int or numpy.random.Generator, optional
        A seed gives the same draws on any number of threads.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.bootstrap(model, 1000, rng=0).table.loc["smoke"].round(1).to_dict()
    {'estimate': 0.7, 'std_error': 0.3, 'conf_low': -0.1, 'conf_high': 1.3}
    """
    fitted = state_of(model, "bootstrap", Fitted)
    require_count("n", n, 2, MOST_DRAWS)
    share, seed = upper_share(level), generator_of(rng).integers(2**32, size=4).tolist()
    if statistic is not None and not callable(statistic):
        raise GlmliteError(f"statistic must be a function, such as lambda m: m.params, not {type_name(statistic)}.")
    with fitted.computing("Bootstrapping"):
        draws = _draws(fitted, cluster, seed)
        estimate = draws.estimate() if statistic is None else _as_series(statistic(model))
        require_memory(4 * n * (len(estimate) + 1), f"Keeping {n:,} draws of {len(estimate):,} values", "Take fewer.")
        found = draws.coefficients(n) if statistic is None else draws.statistics(n, statistic, estimate.index)
        values, flags, failure = _collected(found, n, len(estimate))
        table = _table(estimate, values, share)
    counts = flags.sum(axis=0).tolist()
    estimated = values[:, ~np.isnan(estimate.to_numpy())]
    notes = list(_notes(counts, failure, estimated))
    # A singular draw is an ordinary one, although a variance of zero has no correlations.
    if any(counts[:3]) or not np.isfinite(estimated[~flags[:, 3]]).all():
        warn(" ".join([f"Of {n:,} draws:", *notes]))
    title = f"{draws.title(n)}, with {100 * level:g}% percentile intervals"
    index, rows = pd.RangeIndex(n, name="draw"), None if table.index.nlevels > 1 else "term"
    return Bootstrap(
        TitledFrame.of(table, [title, f"Model: {fitted.label}"], notes=notes, rows=rows),
        NamedFrame(values, index, table.index),
        NamedFrame(flags[:, : len(draws.troubles)], index, draws.troubles),
        *counts,
    )


def _draws(fitted: Fitted, cluster: Any, seed: list[int]) -> "_Draws":
    if not has(fitted, HasRandomEffects):
        return _Resampled(fitted, seed, _units(fitted, cluster))
    if cluster is not None:
        raise GlmliteError(
            "A mixed model's bootstrap draws new effects and responses for the same rows, so it resamples neither "
            "rows nor clusters. Leave out cluster=."
        )
    return _Simulated(fitted, seed, Samples.of(fitted))


def _units(fitted: Fitted, cluster: Any) -> Units:
    frame = fitted.frame.in_memory("bootstrap")
    units = units_of(fitted, *way_of_clustering(frame, cluster, "Name one with cluster=."))
    if units.scale is not None and not units.by:
        raise DataError(
            "bootstrap draws the observations that freq_weights count, so these must be whole numbers. Fit with "
            "weights= instead, or draw whole rows with a label for each as cluster=."
        )
    if units.total < 2:
        raise DataError(f"bootstrap needs several units to draw from, and has {units.in_words}.")
    return units


@dataclass(frozen=True, eq=False)
class _Draws(ABC):
    """The draws of one seed."""

    fitted: Fitted
    seed: list[int]

    troubles = _TROUBLES

    @abstractmethod
    def title(self, n: int) -> str: ...

    @abstractmethod
    def estimate(self) -> "pd.Series[float]":
        """The fit's own values of what `coefficients` gives."""

    @abstractmethod
    def coefficients(self, n: int) -> Iterator[_Draw]:
        """The draws, each with the values that are wanted if there is no statistic."""

    @abstractmethod
    def fit(self, number: int) -> _Draw:
        """One draw, with a fit that a statistic may use in any way."""

    def rng(self, number: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, number])

    def statistics(self, n: int, statistic: Callable[[Any], Any], labels: "pd.Index[Any]") -> Iterator[_Draw]:
        """The fits share the threads. The user's function stays in the caller's, as it may not be safe in others."""
        for draw in in_turns(self.fit, range(n), self.fitted):
            if draw.failure:
                yield draw
                continue
            try:
                yield draw._replace(found=_matched(_as_series(statistic(draw.found.as_result())), labels))
            except Exception as error:
                yield draw._replace(found=None, failure=f"statistic raised {type(error).__name__}: {error}")

    def _fit(self, frame: MemoryFrame, *, with_sandwich: bool) -> _Draw:
        try:
            fit = fit_again(self.fitted, frame, with_sandwich=with_sandwich)
        except GlmliteError as error:
            return _Draw(failure=str(error))
        if not fit.converged:
            is_unbounded = has(fit, HasRandomEffects) and fit.components.unbounded
            return _Draw(failure="a variance ran off to infinity" if is_unbounded else "the fit did not converge")
        solution = fit.solution
        is_deficient = solution.rank < self.fitted.solution.rank
        if is_deficient and solution.null_space:
            # With the reference level absent, the others' coefficients would be differences from another one.
            signs = signs_of_coefficients(solution.null_space, fit.optimum.rms, solution.layout)
            solution = replace(solution, undetermined=signs != 0)
        # New data has the fit's own weights, not a draw's.
        description = replace(fit.description, roles=self.fitted.description.roles)
        return _Draw(replace(fit, solution=solution, description=description), bool(solution.recession), is_deficient)


@dataclass(frozen=True, eq=False)
class _Simulated(_Draws):
    """Of a mixed model's responses."""

    fitted: HasRandomEffects
    samples: Samples

    def title(self, n: int) -> str:
        return f"Parametric bootstrap: {n:,} draws of the groups' effects and the responses"

    def estimate(self) -> "pd.Series[float]":
        names = [*self.fitted.estimates.names, *(own.name for own in self.fitted.variance_parameters)]
        return pd.Series(self._parameters(self.fitted), names)

    def coefficients(self, n: int) -> Iterator[_Draw]:
        for draw in in_turns(self.fit, range(n), self.fitted):
            yield draw._replace(found=draw.found and self._parameters(draw.found))

    @staticmethod
    def _parameters(fit: HasRandomEffects) -> Floats:
        return np.append(fit.solution.estimates, [own.value for own in fit.variance_parameters])

    def fit(self, number: int) -> _Draw:
        try:
            draw = self._fit(self.samples.draw(self.rng(number)), with_sandwich=False)
        except GlmliteError as error:
            return _Draw(failure=str(error))
        if draw.failure:
            return draw
        # New data has the response as it was observed, which may be as labels.
        fit = on_drawn_responses(replace(draw.found, response=self.fitted.response))
        return draw._replace(found=fit, is_singular=bool(draw.found.components.singular))


@dataclass(frozen=True, eq=False)
class _Resampled(_Draws):
    """Of units, with replacement."""

    units: Units

    troubles = _TROUBLES[:-1]

    def title(self, n: int) -> str:
        return f"Bootstrap: {n:,} draws of {self.units.in_words}"

    def estimate(self) -> "pd.Series[float]":
        params: pd.Series[float] = self.fitted.as_result().params
        return params

    def fit(self, number: int) -> _Draw:
        return self._fit(self._rows_drawn(number), with_sandwich=True)

    @property
    def frame(self) -> MemoryFrame:
        return self.fitted.frame.in_memory("bootstrap")

    def counts(self, number: int) -> Ints:
        return self.units.draw(self.rng(number))

    def coefficients(self, n: int) -> Iterator[_Draw]:
        """A draw is a vector of frequency weights. Most GLMs' are solved in stacks, and any other gets a whole fit."""
        fitted, layout = self.fitted, self.fitted.solution.layout
        quick = self._reweighting()
        size = quick.stack_size if quick else 1

        def whole(freq_weights: Floats) -> _Draw:
            draw = self._fit(reweighted(self.frame, freq_weights), with_sandwich=False)
            return draw._replace(found=draw.found and self._coefficients_of(draw.found))

        def of_stack(start: int) -> list[_Draw]:
            stack = np.array([self.units.freq_weights(self.counts(at)) for at in range(start, min(start + size, n))])
            if quick is None:
                return list(map(whole, stack))
            centred = quick.solve(stack)
            values = np.where(fitted.solution.aliased, np.nan, layout.uncentred(centred))
            each = zip(values, np.isnan(centred[:, 0]), stack, strict=True)
            return [whole(weights) if is_left else _Draw(own) for own, is_left, weights in each]

        for stack in in_turns(of_stack, range(0, n, size), fitted):
            yield from stack

    def _coefficients_of(self, fit: Fitted) -> Floats:
        """In the order of the fit's own. A draw that lacks an ordered outcome has other cut-points."""
        values = fit.solution.estimates
        if fit.outcomes == self.fitted.outcomes:
            return values
        own, wanted = coefficient_keys([fit, self.fitted])
        by_key = dict(zip(own, values, strict=True))
        return np.array([by_key.get(key, np.nan) for key in wanted])

    def _reweighting(self) -> Reweighting | None:
        fitted = self.fitted
        if not has(fitted, HasFamily) or fitted.estimates.has_fitted_auxiliary:
            return None
        return Reweighting.of(fitted.optimum, blocks_of_rows(self.frame), fitted.dispersion, self.units.sums)

    def _rows_drawn(self, number: int) -> MemoryFrame:
        """A row that is drawn twice is there twice, so that a plain mean of residuals or predictions is right."""
        frame, units, counts = self.frame, self.units, self.counts(number)
        if units.sizes is not None:
            return reweighted(frame, units.freq_weights(counts))
        repeats = units.of_rows(counts)
        rows = np.repeat(np.arange(len(repeats)), repeats)
        copies = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
        return repeated(frame, frame.positions[rows], copies, are_clusters_copied=bool(units.by))


def _as_series(given: Any) -> "pd.Series[float]":
    """What a statistic returned, with a label for each number."""
    if isinstance(given, pd.DataFrame) or np.ndim(given) > 1:
        raise GlmliteError("statistic must return a number or one column of them. Pick one, as in table['estimate'].")
    if not isinstance(given, pd.Series | Mapping) and np.ndim(given) == 0:
        given = {"statistic": given}
    series = pd.Series(given)
    if series.empty or not pd.api.types.is_numeric_dtype(series.infer_objects()):
        shown = type_name(series.iloc[0]) if len(series) else "nothing"
        raise GlmliteError(f"statistic must return numbers, but it gave {shown}.")
    return series.astype(float)


def _matched(values: "pd.Series[float]", labels: "pd.Index[Any]") -> Floats:
    """A draw's values in the order of the fit's own, with NaN for those that it lacks."""
    if values.index.equals(labels):
        return np.array(values)
    if isinstance(labels, pd.RangeIndex) or not (labels.is_unique and values.index.is_unique):
        raise GlmliteError(f"its {plural(len(values), 'value')} cannot be matched to the fit's own by their labels")
    return np.array(values.reindex(labels))


def _collected(found: Iterator[_Draw], n: int, width: int) -> tuple[Floats, Any, str | None]:
    """The draws' values and their troubles, and why the first failure happened."""
    values, flags, failure = np.full((n, width), np.nan), np.zeros((n, len(_TROUBLES)), dtype=bool), None
    for number in progress.counted(range(n), "draw"):
        draw = next(found)
        flags[number] = draw.is_separated, draw.is_deficient, bool(draw.failure), draw.is_singular
        failure = failure or draw.failure
        if not draw.failure:
            values[number] = draw.found
    if flags[:, 2].all():
        raise GlmliteError(f"Every draw failed. The first did because {failure}")
    return values, flags, failure


def _table(estimate: "pd.Series[float]", values: Floats, share: float) -> pd.DataFrame:
    def summary(column: Floats) -> list[float]:
        known, finite = np.sort(column[~np.isnan(column)]), column[np.isfinite(column)]
        if len(known) < 2:
            return [np.nan] * 3
        ranks = quantile_ranks(len(known), np.array([1 - share, share]), _PERCENTILES)
        ends = interpolated(lambda whole: known[whole.astype(np.intp)], ranks)
        return [finite.std(ddof=1) if len(finite) > 1 else np.nan, *ends]

    rows = [[own, *summary(column)] for own, column in zip(estimate, values.T, strict=True)]
    return pd.DataFrame(rows, estimate.index, ["estimate", "std_error", "conf_low", "conf_high"])


def _notes(counts: list[int], failure: str | None, values: Floats) -> Iterator[str]:
    """What the user must know of the draws. `values` are those of which the fit itself has an estimate."""
    separated, deficient, failed, singular = counts
    if separated:
        yield f"{separated:,} separated. An infinite value counts in the interval, but not in the standard error."
    elif infinite := int(np.isinf(values).any(axis=1).sum()):
        yield f"{infinite:,} gave an infinite value, which counts in the interval, but not in the standard error."
    if deficient:
        yield f"{deficient:,} lacked a level or a column's variation, and have NaN for what that leaves undetermined."
    if failed:
        yield f"{failed:,} failed and gave NaN, the first because {str(failure).rstrip('.')}."
    if singular:
        yield f"{singular:,} had a variance of zero or a correlation of ±1, and count like any other."
    if gaps := int(np.isnan(values).any(axis=1).sum()):
        yield f"{gaps:,} in all had a NaN, and each row of the table leaves out its own."
