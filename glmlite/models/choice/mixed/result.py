"""A fitted mixed logit."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.errors import ConvergenceWarning, GlmliteError, listing, plural
from glmlite.fitting.description import Caution, Extension
from glmlite.fitting.estimates import Coefficient, wanted_columns
from glmlite.models.choice.likelihood import choices
from glmlite.models.choice.mixed.driver import ENOUGH, MixedLogitOptimum, TasteRefits
from glmlite.models.choice.mixed.shares import MixedPredictor
from glmlite.models.choice.mixed.tastes import DISTRIBUTIONS, Tastes
from glmlite.models.choice.mixed.willingness import willingness
from glmlite.models.choice.result import ChoiceFit, ChoiceResult
from glmlite.models.choice.sets import people_of
from glmlite.refusals import knows_habits
from glmlite.report import FramePart, NamedFrame, Part, TitledFrame
from glmlite.saving.formulas import Plain, Reader, Writer
from glmlite.solve.solution import Solution

# In standard errors.
_NEAR_ZERO = 2.0
_QUARTILE = float(scipy.special.ndtri(0.75))


@dataclass(frozen=True, eq=False, repr=False)
class MixedLogitResult(ChoiceResult):
    """A fitted mixed logit, as `fit_choice` returns it with ``random=``.

    A lognormal taste's coefficient and ``sd.`` are the mean and the standard deviation of the logarithm of its size.
    Predictions are averages over the population's tastes, and take no note of a person's earlier choices.
    """

    _state: "MixedLogitFit"

    @property
    def tastes(self) -> pd.DataFrame:
        """Each random coefficient's quartiles, mean and standard deviation over people, and its share above 0."""
        return self._state.taste_table()

    @property
    def cov_tastes(self) -> pd.DataFrame:
        """The covariance of the normal tastes, and of the logarithms of the lognormal ones."""
        fitted = self._state
        root = fitted.tastes.root(fitted.solution.coefficients)
        return NamedFrame(root @ root.T, list(fitted.taste_names), list(fitted.taste_names))

    @property
    def expected_tastes(self) -> pd.DataFrame:
        """A row for each person: the mean of their random coefficients, given the choices that they made."""
        fitted = self._state
        people = people_of(fitted.frame.in_memory("expected_tastes"), fitted.menu.chooser)[1]
        return NamedFrame(fitted.optimum.by_person.tastes.copy(), people, list(fitted.taste_names))

    @property
    def draws(self) -> int:
        """How many draws each person's likelihood was simulated with."""
        return self._state.draws

    @property
    def simulation_error(self) -> float:
        """In standard errors, about the most that more draws would move any estimate."""
        return self._state.simulation_error

    @knows_habits
    def willingness_to_pay(self, price: str, *, level: float = 0.95) -> pd.DataFrame:
        """What people would pay for one more unit of each attribute: minus its coefficient over the price's.

        Parameters
        ----------
        price : str
            The price's coefficient. It may be fixed or lognormal.
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            The mean over people as ``estimate``, with its standard error and interval, and the ``sd`` over people.

        Examples
        --------
        >>> trips = gl.datasets.travel_mode()
        >>> keys = {"chooser": "individual", "alternative": "mode", "random": {"wait": "normal"}}
        >>> model = gl.fit_choice("choice ~ wait + gcost", trips, **keys)
        >>> model.willingness_to_pay("gcost").loc["wait", ["estimate", "sd"]].round().to_dict()
        {'estimate': -7.0, 'sd': 4.0}
        """
        return self._state.willingness_table(price, level)


@dataclass(frozen=True, eq=False, repr=False)
class MixedLogitFit(ChoiceFit):
    """Its coefficients are those of the long design, and then the entries of the tastes' root."""

    tastes: Tastes
    panel: str | None
    persons: int
    draws: int
    are_draws_given: bool

    kind = "mixed_logit"
    result = MixedLogitResult
    default_interval = "wald"

    def with_spreads_uncertain(self) -> Self:
        """At a spread of zero every score vanishes, and a sandwich with it. Near there, the model's own error holds."""
        own, robust = self.optimum.covariance().variances(), np.nan_to_num(self.covariance.variances())
        is_near = (np.arange(len(own)) >= self.tastes.width) & (self.solution.coefficients**2 < _NEAR_ZERO**2 * own)
        if not (self.description.robust and len(raised := np.flatnonzero(is_near & (robust < own)))):
            return self
        covariance, names = self.covariance, listing((self.estimates.names[at] for at in raised), quote=False)
        root, scales = (
            np.vstack([covariance.root, np.eye(len(own))[raised]]),
            np.r_[covariance.scales, (own - robust)[raised]],
        )
        remark = f"A sandwich fails for a spread near zero, so the standard error is the model's own for {names}."
        description = replace(self.description, remarks=(*self.description.remarks, remark))
        return replace(self, covariance=replace(covariance, root=root, scales=scales), description=description)

    def to_plain(self, writer: Writer) -> Plain:
        tastes = self.tastes
        return {
            **super().to_plain(writer),
            "tastes": {own.name: getattr(tastes, own.name) for own in fields(tastes)},
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
        }

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        own = {name: saved[name] for name in _PLAIN_FIELDS}
        return {**super().fields_from(saved, reader), "tastes": Tastes(**saved["tastes"]), **own}

    @property
    def optimum(self) -> MixedLogitOptimum:
        return cast(MixedLogitOptimum, super().optimum)

    @cached_property
    def refits(self) -> TasteRefits:
        return TasteRefits(self.optimum, 1.0)

    # The estimates.

    @cached_property
    def taste_names(self) -> tuple[str, ...]:
        names = super().coefficient_names()[0]
        return tuple(names[column] for column in self.tastes.columns)

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        (names, terms), own = super().coefficient_names(), self.taste_names
        cells = zip(*self.tastes.cells, strict=True)
        spreads = (f"chol.{own[j]}:{own[i]}" if self.tastes.correlated else f"sd.{own[i]}" for i, j in cells)
        return (*names, *spreads), terms

    def coefficients(self) -> list[Coefficient]:
        """A spread is another one under another distribution, or over other people."""
        linear, tastes = super().coefficients(), self.tastes
        keys = [(linear[column], sign) for column, sign in zip(tastes.columns, tastes.signs.tolist(), strict=True)]
        cells = zip(*tastes.cells, strict=True)
        for column in tastes.columns[tastes.signs != 0]:
            linear[column] = linear[column]._replace(neutral=-np.inf)
        return [*linear, *(Coefficient(None, outcome=(self.panel, keys[i], keys[j])) for i, j in cells)]

    @property
    def simulation_error(self) -> float:
        return self.figure("simulation_error", lambda: self.optimum.simulation_error() if self.converged else np.nan)

    def all_figures(self) -> dict[str, float]:
        return {**super().all_figures(), "simulation_error": self.simulation_error}

    def taste_table(self) -> TitledFrame:
        tastes, theta = self.tastes, self.solution.coefficients
        index, spreads, signs = theta[tastes.columns], np.linalg.norm(tastes.root(theta), axis=1), tastes.signs
        means = tastes.means(theta)[tastes.columns]
        with np.errstate(all="ignore"):
            quartiles = index + np.array([[-_QUARTILE], [0.0], [_QUARTILE]]) * spreads
            low, median, high = np.sort(np.where(signs == 0, quartiles, signs * np.exp(quartiles)), axis=0)
            columns = {
                "1st Qu.": low,
                "Median": median,
                "Mean": means,
                "3rd Qu.": high,
                "SD": np.where(signs == 0, spreads, np.abs(means) * np.sqrt(np.expm1(spreads**2))),
                "Share > 0": np.where(signs == 0, scipy.special.ndtr(index / spreads), signs > 0),
            }
        return TitledFrame.of(pd.DataFrame(columns, list(self.taste_names)), ["Random coefficients:"], rows="term")

    def willingness_table(self, price: str, level: float) -> pd.DataFrame:
        estimates, tastes = self.estimates, self.tastes
        column, *others = wanted_columns(estimates, [price])
        if others or column >= tastes.width or not np.isfinite(estimates.values[column]):
            raise GlmliteError(f"price={price!r} must name one coefficient of the formula, with a finite estimate.")
        if column in tastes.columns[tastes.signs == 0]:
            raise GlmliteError(
                f"The taste for {price} is normal, so some people's is near zero, and their willingness to pay has no "
                "mean. Leave it out of random=, or make it 'lognormal'."
            )
        with self.computing("Computing"):
            means, gradients, spreads = willingness(tastes, self.solution.coefficients, column)
            means = np.where(np.isfinite(estimates.values[: tastes.width]), means, np.nan)
            errors = np.sqrt(self.covariance.of_each(gradients)) + 0 * means
        reach = estimates.critical_value(level) * errors
        columns = {"estimate": means, "std_error": errors, "conf_low": means - reach, "conf_high": means + reach}
        table = pd.DataFrame(columns | {"sd": spreads + 0 * means}, list(estimates.names[: tastes.width]))
        title = f"Mean willingness to pay for one more unit, in units of {price}"
        return TitledFrame.of(table[np.arange(tastes.width) != column], [title], rows="term")

    # Predictions.

    def probability_predictor(self) -> MixedPredictor:
        return MixedPredictor(self.menu, self.description.parts, self.solution, self.tastes)

    @property
    def linear_solution(self) -> Solution:
        """The utilities are those of the mean tastes."""
        means = self.tastes.means(self.solution.coefficients)
        return replace(self.solution.of_first(self.tastes.width), coefficients=means)

    def drawn_probabilities(self, n: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Each person has new tastes in each draw, and keeps them over their choices."""
        frame, tastes, predictor = self.frame.in_memory("simulate"), self.tastes, self.probability_predictor()
        blocks = frame.rows.reduce(lambda block: [choices(block)])
        sizes = np.concatenate([block.sets.sizes for block in blocks])
        choosers, ends = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(list(map(len, blocks)))[:-1]
        alternatives = self.menu.codes(frame.source, frame.positions)
        for _ in range(n):
            values = tastes.at(self.solution.coefficients, rng.standard_normal((len(tastes.columns), self.persons)))
            by_block = np.split(values[:, self.optimum.settings.person_of[choosers]], ends, axis=1)
            found = np.zeros((len(sizes), len(self.labels)))
            found[choosers, alternatives] = np.concatenate(list(map(predictor.given_tastes, blocks, by_block)))
            yield found

    # Refits.

    @property
    def set_noun(self) -> str:
        return "person" if self.panel else "chooser"

    @property
    def comparable_method(self) -> dict[str, Any]:
        return {"draws": self.draws}

    @property
    def same_method(self) -> dict[str, Any]:
        return {"draws": self.draws, "random": self._distributions}

    @property
    def _distributions(self) -> dict[str, str]:
        return {
            name: DISTRIBUTIONS[sign] for name, sign in zip(self.taste_names, self.tastes.signs.tolist(), strict=True)
        }

    @property
    def named_in(self) -> dict[str, set[str]]:
        return {"random": set(self.taste_names)}

    # What a user is told.

    @property
    def assumptions(self) -> tuple[object, ...]:
        """A conditional logit is nested in it."""
        return (ChoiceFit.kind,)

    @property
    def extension(self) -> Extension:
        """A spread is zero at the edge of its range."""
        return Extension(self.assumptions, frozenset(f"the spread of {name}" for name in self.taste_names))

    @property
    def assumptions_in_words(self) -> str:
        return "mixed logit"

    @property
    def label(self) -> str:
        kind = "correlated" if self.tastes.correlated else "random"
        return f"{super().label}, with {kind} tastes for {listing(self.taste_names, quote=False)}"

    @property
    def ratio_name(self) -> str:
        return "exp(coefficient)"

    def header(self) -> list[tuple[str, str]]:
        kinds = listing((f"{name} {own}" for name, own in self._distributions.items()), 12, quote=False)
        header = dict(super().header()) | {"Model": "mixed logit"}
        header["Tastes"] = kinds + "; correlated" * self.tastes.correlated
        header["People"] = f"{self.persons:,}, by {self.panel}" if self.panel else "one for each chooser"
        return list(header.items())

    def remarks(self) -> tuple[str, ...]:
        names = listing(compress(self.taste_names, self.tastes.signs), quote=False)
        logged = (
            f"The coefficients of a lognormal taste ({names}) are those of its logarithm, so their tests are not tests "
            "of its having an effect."
        )
        return (*super().remarks(), *[logged] * bool(self.tastes.signs.any()))

    def warnings(self) -> list[Caution]:
        found = super().warnings()
        if not self.converged and not self.figures.get("is_capped"):
            message = (
                "The simulated likelihood has no peak here, so these are not estimates. A spread that grows without "
                "end is one that the choices cannot tell from noise, and a lognormal taste that shrinks to nothing "
                "has the wrong sign. Make fewer tastes random, or pass panel= if people chose several times."
            )
            found = [*(own for own in found if own[1] is not ConvergenceWarning), (message, ConvergenceWarning)]
        elif not self.are_draws_given and self.simulation_error > ENOUGH:
            message = (
                f"After {self.draws:,} draws, more may still move an estimate by {self.simulation_error:.2g} of its "
                "standard error. Pass more as draws=, or make fewer tastes random."
            )
            found.append((message, ConvergenceWarning))
        return found

    def tables(self) -> tuple[Part, ...]:
        return (*super().tables(), FramePart(self.taste_table()))

    def footer(self) -> tuple[str, ...]:
        error = f"; more would move no estimate by over {self.simulation_error:.2g} standard errors" * self.converged
        return (*super().footer(), f"Simulated with {plural(self.draws, 'draw')} for each person{error}")


_PLAIN_FIELDS = ("panel", "persons", "draws", "are_draws_given")
