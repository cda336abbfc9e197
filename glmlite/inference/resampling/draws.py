"""A bootstrap's draws: each one's fit, and its coefficients or a statistic of it.

Each draw has a stream of random numbers of its own, so that it is the same whichever thread makes it, and whatever is
computed from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.errors import DataError, GlmliteError, plural, type_name
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.resampled import blocks_of_rows, repeated, reweighted
from glmlite.fitting.random_effects import HasRandomEffects, VarianceParameter
from glmlite.inference.resampling.parametric import Samples, on_drawn_responses
from glmlite.inference.resampling.units import Units, fit_again, in_turns, units_of, way_of_clustering
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.solve.glm.reweighted import Reweighting
from glmlite.solve.separation import signs_of_coefficients

TROUBLES = ["separated", "deficient", "failed", "singular"]


class Draw(NamedTuple):
    """What became of one draw. `found` is its fit, until that is replaced by the statistic's values."""

    found: Any = None
    is_separated: bool = False
    is_deficient: bool = False
    failure: str | None = None
    is_singular: bool = False


def draws_of(fitted: Fitted, cluster: Any, seed: list[int], *, parametric: bool | None = None) -> "Draws":
    """Those of a mixed model are simulated, and any other's are resampled, unless they are to be `parametric`."""
    is_mixed = has(fitted, HasRandomEffects)
    if not (parametric or is_mixed):
        return _Resampled(fitted, seed, _units(fitted, cluster))
    if cluster is not None or parametric is False:
        whose, what = ("mixed model's", "effects and responses") if is_mixed else ("parametric", "responses")
        raise GlmliteError(
            f"A {whose} bootstrap draws new {what} for the same rows, so it resamples neither "
            f"rows nor clusters. Leave out {'parametric' if cluster is None else 'cluster'}=."
        )
    if not has(fitted := fitted.require_likelihood("parametric=True"), HasDistribution):
        raise GlmliteError(f"parametric=True needs {HasDistribution.needed}. Leave it out to draw rows.")
    if fitted.training.model.is_clustered:
        raise GlmliteError(
            "parametric=True draws each row on its own, which ignores the fit's clusters. Leave it out, to draw whole "
            "clusters."
        )
    return Simulated(fitted, seed, Samples.of(fitted, "bootstrap"))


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
class Draws(ABC):
    """The draws of one seed."""

    fitted: Fitted
    seed: list[int]

    troubles = TROUBLES

    @abstractmethod
    def title(self, n: int) -> str: ...

    @abstractmethod
    def estimate(self) -> "pd.Series[float]":
        """The fit's own values of what `coefficients` gives."""

    @abstractmethod
    def coefficients(self, n: int) -> Iterator[Draw]:
        """The draws, each with the values that are wanted if there is no statistic."""

    @abstractmethod
    def fit(self, number: int) -> Draw:
        """One draw, with a fit that a statistic may use in any way."""

    def rng(self, number: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, number])

    def statistics(self, n: int, statistic: Callable[[Any], Any], labels: "pd.Index[Any]") -> Iterator[Draw]:
        """The fits share the threads. The user's function stays in the caller's, as it may not be safe in others."""
        for draw in in_turns(self.fit, range(n), self.fitted):
            if draw.failure:
                yield draw
                continue
            try:
                yield draw._replace(found=_matched(as_series(statistic(draw.found.as_result())), labels))
            except Exception as error:
                yield draw._replace(found=None, failure=f"statistic raised {type(error).__name__}: {error}")

    def _fit(self, frame: MemoryFrame, *, with_sandwich: bool) -> Draw:
        try:
            fit = fit_again(self.fitted, frame, with_sandwich=with_sandwich)
        except GlmliteError as error:
            return Draw(failure=str(error))
        if not fit.converged:
            is_unbounded = has(fit, HasRandomEffects) and fit.components.unbounded
            return Draw(failure="a variance ran off to infinity" if is_unbounded else "the fit did not converge")
        solution = fit.solution
        is_deficient = solution.rank < self.fitted.solution.rank
        if is_deficient and solution.null_space:
            # With the reference level absent, the others' coefficients would be differences from another one.
            signs = signs_of_coefficients(solution.null_space, fit.optimum.rms, solution.layout)
            solution = replace(solution, undetermined=signs != 0)
        # New data has the fit's own weights, not a draw's.
        description = replace(fit.description, roles=self.fitted.description.roles)
        return Draw(replace(fit, solution=solution, description=description), bool(solution.recession), is_deficient)


@dataclass(frozen=True, eq=False)
class Simulated(Draws):
    """Of the responses, from the model's own distribution."""

    fitted: HasDistribution
    samples: Samples

    @property
    def troubles(self) -> list[str]:  # type: ignore[override]
        return TROUBLES if has(self.fitted, HasRandomEffects) else TROUBLES[:-1]

    def title(self, n: int) -> str:
        effects = "the groups' effects and " * has(self.fitted, HasRandomEffects)
        return f"Parametric bootstrap: {n:,} draws of {effects}the responses"

    def estimate(self) -> "pd.Series[float]":
        names = [*self.fitted.estimates.names, *(own.name for own in _variances(self.fitted))]
        return pd.Series(self._parameters(self.fitted), names)

    def coefficients(self, n: int) -> Iterator[Draw]:
        for draw in in_turns(self.fit, range(n), self.fitted):
            yield draw._replace(found=draw.found and self._parameters(draw.found))

    @staticmethod
    def _parameters(fit: Fitted) -> Floats:
        return np.append(fit.estimates.values, [own.value for own in _variances(fit)])

    def fit(self, number: int) -> Draw:
        try:
            draw = self._fit(self.samples.draw(self.rng(number)), with_sandwich=False)
        except GlmliteError as error:
            return Draw(failure=str(error))
        if draw.failure:
            return draw
        # New data has the response as it was observed, which may be as labels.
        fit = replace(draw.found, response=self.fitted.response) if has(self.fitted, HasFamily) else draw.found
        is_singular = has(fit, HasRandomEffects) and bool(fit.components.singular)
        return draw._replace(found=on_drawn_responses(fit), is_singular=is_singular)


def _variances(fit: Fitted) -> list[VarianceParameter]:
    return fit.variance_parameters if has(fit, HasRandomEffects) else []


@dataclass(frozen=True, eq=False)
class _Resampled(Draws):
    """Of units, with replacement."""

    units: Units

    troubles = TROUBLES[:-1]

    def title(self, n: int) -> str:
        return f"Bootstrap: {n:,} draws of {self.units.in_words}"

    def estimate(self) -> "pd.Series[float]":
        params: pd.Series[float] = self.fitted.as_result().params
        return params

    def fit(self, number: int) -> Draw:
        return self._fit(self._rows_drawn(number), with_sandwich=True)

    @property
    def frame(self) -> MemoryFrame:
        return self.fitted.frame.in_memory("bootstrap")

    def counts(self, number: int) -> Ints:
        return self.units.draw(self.rng(number))

    def coefficients(self, n: int) -> Iterator[Draw]:
        """A draw is a vector of frequency weights. Most GLMs' are solved in stacks, and any other gets a whole fit."""
        fitted, layout = self.fitted, self.fitted.solution.layout
        quick = self._reweighting()
        size = quick.stack_size if quick else 1

        def whole(freq_weights: Floats) -> Draw:
            draw = self._fit(reweighted(self.frame, freq_weights), with_sandwich=False)
            return draw._replace(found=draw.found and self._coefficients_of(draw.found))

        def of_stack(start: int) -> list[Draw]:
            stack = np.array([self.units.freq_weights(self.counts(at)) for at in range(start, min(start + size, n))])
            if quick is None:
                return list(map(whole, stack))
            centred = quick.solve(stack)
            values = np.where(fitted.solution.aliased, np.nan, layout.uncentred(centred))
            each = zip(values, np.isnan(centred[:, 0]), stack, strict=True)
            return [whole(weights) if is_left else Draw(own) for own, is_left, weights in each]

        for stack in in_turns(of_stack, range(0, n, size), fitted):
            yield from stack

    def _coefficients_of(self, fit: Fitted) -> Floats:
        """In the order of the fit's own. A draw that lacks an ordered outcome has other cut-points."""
        values = fit.estimates.values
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


def as_series(given: Any) -> "pd.Series[float]":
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
