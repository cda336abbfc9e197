"""A fitted model with smooths: what the user reads, and the state behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.errors import ConvergenceWarning, GlmliteWarning, SeparationWarning, listing, plural
from glmlite.families import Gaussian, Tweedie
from glmlite.fitting.description import Caution
from glmlite.fitting.deviance_fit import DevianceResult
from glmlite.fitting.likelihood import fitted_means
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.expression import columns_of
from glmlite.formula.specification import Variable
from glmlite.formula.terms import bracketed
from glmlite.models.smooth.checks import CHECKS
from glmlite.refusals import knows_habits
from glmlite.report import NamedFrame, Part
from glmlite.report.smooths import smooth_footer
from glmlite.solve.densities import better_link

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain, Reader, Writer


@dataclass(frozen=True, eq=False, repr=False)
class SmoothResult(DevianceResult):
    """A fitted model with smooths, as `fit_smooth` returns it.

    `params` has the ordinary coefficients first. Those of a smooth follow, and mean nothing one by one.
    """

    _state: "SmoothFit"

    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth, its effective degrees of freedom ``edf``, and its test for being zero on ``ref_df``."""
        return NamedFrame.of(self._state.smooth_frame(), rows="term")

    @property
    def edf(self) -> float:
        """The whole model's effective degrees of freedom."""
        return self._state.solution.df

    @property
    def reml(self) -> float:
        """The criterion that was minimised, which the summary shows as ``-REML``."""
        return self._state.figures["reml"]

    @property
    def rsquared_adj(self) -> float:
        """The share of the response's variance that is explained, adjusted for the degrees of freedom."""
        return self._state.r_squared

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that is."""
        return self._state.explained

    @knows_habits
    def predict(
        self,
        data: Any = None,
        *,
        type: str = "response",
        exclude: str | Sequence[str] = (),
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, offsets included. Beyond the data, a smooth of one variable goes on as a straight line.

        Parameters
        ----------
        data, type, offset, exposure, unseen
            As for any result. ``type="terms"`` has a column for each smooth too, and as in mgcv, none is centred again.
        exclude : str or list of str, optional
            Smooths to set to zero, such as a random effect. `data` then needs no columns for them.

        Returns
        -------
        pandas.Series or pandas.DataFrame

        Examples
        --------
        >>> model = gl.fit_smooth('Reaction ~ s(Days, k = 5) + s(Subject, bs = "re")', gl.datasets.sleepstudy())
        >>> model.predict({"Days": [9]}, exclude="s(Subject)").round(1).tolist()
        [345.6]
        """
        plain = self._excluding(exclude, data)
        return plain.predict(data, type=type, offset=offset, exposure=exposure, unseen=unseen)

    @knows_habits
    def predict_interval(
        self,
        data: Any = None,
        *,
        kind: str = "mean",
        type: str = "response",
        level: float = 0.95,
        exclude: str | Sequence[str] = (),
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, with an interval for its mean or for its response.

        Parameters
        ----------
        data, kind, type, level, trials, weights, offset, exposure, unseen
            As for a GLM. The standard errors are mgcv's, which allow for the bias of smoothing.
        exclude : str or list of str, optional
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            The columns ``fit``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> model = gl.fit_smooth("low ~ s(lwt)", gl.datasets.birthwt(), "binomial")
        >>> model.predict_interval({"lwt": [120]}).iloc[0].round(2).to_dict()
        {'fit': 0.33, 'se': 0.04, 'lower': 0.27, 'upper': 0.41}
        """
        options = {"trials": trials, "weights": weights, "offset": offset, "exposure": exposure}
        plain = self._excluding(exclude, data)
        return plain.predict_interval(data, kind=kind, type=type, level=level, unseen=unseen, **options)

    def _excluding(self, names: str | Sequence[str], data: Any) -> DevianceResult:
        fitted = self._state
        labels = fitted.labels_named(names, "exclude")
        return DevianceResult(fitted.excluding(labels, on_own_rows=data is None) if labels else fitted)


class _Squares(NamedTuple):
    """Sums for the variances of the weighted residuals, and of the weighted responses around their mean."""

    sums: Floats
    squares: Floats


@dataclass(frozen=True, eq=False, repr=False)
class SmoothFit(HasSmooths):
    """Its covariance is that of the posterior, with the penalties as priors."""

    kind = "smooth"
    title = "Generalised additive model"
    result = SmoothResult

    def to_plain(self, writer: "Writer") -> "Plain":
        return {**super().to_plain(writer), "edf": self.edf, "test_df": self.test_df}

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        return super().fields_from(saved, reader) | {name: saved[name] for name in ("edf", "test_df")}

    @property
    def _likelihood_dispersion(self) -> float | None:
        """As in mgcv, it is REML's, but for the Gaussian family.

        REML takes weights as precisions. A gamma's likelihood takes them as repeats, and so needs it for one of these.
        """
        own = self.figures["reml_dispersion"]
        if isinstance(self.family, Gaussian):
            return None
        return own if isinstance(self.family, Tweedie) else self._scale_at(own * self.nobs)

    @property
    def assumptions_in_words(self) -> str:
        is_given = self.theta is not None and self.theta.error is None
        return super().assumptions_in_words + ", with the dispersion fixed at 1" * is_given

    @property
    def explained(self) -> float:
        with np.errstate(all="ignore"):
            return float(1 - np.divide(self.deviance, self.null_deviance))

    @property
    def r_squared(self) -> float:
        return self.figure("r_squared", self._r_squared)

    def _r_squared(self) -> float:
        family, solution, totals = self.family, self.solution, self.optimum.problem.totals

        def of_block(block: Block) -> _Squares:
            kept = block.total_weights > 0
            differences = block.y - np.array([fitted_means(family, solution, block), np.full(len(block), mean)])
            scaled = (differences * np.sqrt(block.weights))[:, kept]
            return _Squares(scaled @ block.freq_weights[kept], np.square(scaled) @ block.freq_weights[kept])

        mean = totals.weighted_y / totals.weight
        sums, squares = self.frame.rows.reduce(of_block)
        left, whole = squares - np.square(sums) / self.nobs
        return float(1 - left * (self.nobs - 1) / (whole * self.df_resid))

    def _flagged(self, check: str) -> list[str]:
        """The smooths that fail one of the `CHECKS`, whose flags are kept among the figures."""
        figures: dict[str, Any] = self.figures
        if check not in figures:
            with self.computing("Checking the smooths"):
                figures[check] = CHECKS[check](self)
        return [smooth.label for (smooth, _), flag in zip(self.smooths, figures[check], strict=True) if flag]

    def all_figures(self) -> dict[str, float]:
        for check in CHECKS:
            self._flagged(check)
        return {"r_squared": self.r_squared, **super().all_figures()}

    @property
    def penalty_name(self) -> str:
        return "the smooths' penalties"

    def remarks(self) -> tuple[str, ...]:
        remarks = list(super().remarks())
        if small := self._flagged("too_small"):
            remarks.append(
                f"The basis may be too small for {listing(small, quote=False)}. Refit with k about twice as large, and "
                "keep that if the edf rises much."
            )
        if lacking := self._levels_without_means():
            remarks.append(
                f"Each curve by {lacking[0]} is centred, and no term gives its levels means of their own. Add "
                f"{bracketed(lacking[0])} to the formula, unless they are meant to share one."
            )
        return tuple(remarks)

    def _levels_without_means(self) -> list[str]:
        """The factors that are only ever the `by` of a curve."""
        terms = self.specification.terms
        curves = [term for term in terms if term.smooth and not term.smooth.is_random]
        with_means = {name for term in terms if term not in curves for own in term.variables for name in _read_by(own)}
        factors = (own for term in curves for own in term.variables if own.levels)
        return [own.label for own in factors if not _read_by(own) <= with_means]

    def warnings(self) -> list[Caution]:
        found = super().warnings()
        if self.solution.boundary and self.converged:
            message = (
                "The estimate is on the boundary: some fitted means are at the edge of their range. REML does not hold "
                "there, so the smoothness is approximate, and standard errors and tests are unreliable. "
            )
            found = [own for own in found if own[1] is not ConvergenceWarning]
            found.append((message + better_link(self.family), ConvergenceWarning))
        if steep := self._flagged("all_but_separating"):
            message = (
                f"{listing(steep, quote=False)} all but separates the outcomes, and only its penalty keeps it finite. "
                "Its size, its band and its test mean little. Test it with gl.drop1, or model thresholds with cut()."
            )
            found.append((message, SeparationWarning))
        if self.description.robust and (untested := self._untested()):
            why = self.description.covariance_type.why_untestable()
            found.append((f"There is no test of {listing(untested, quote=False)}. {why}", GlmliteWarning))
        return found

    def _untested(self) -> list[str]:
        """The smooths with no p-value, but for those that separation makes infinite."""
        pairs = zip(self.smooths, self.smooth_table().p_value, strict=True)
        return [own.label for (own, at), p in pairs if np.isnan(p) and not self.solution.infinite[at].any()]

    def measures_in_brief(self) -> list[tuple[str, str]]:
        each = (f"{smooth.label} {self.edf[columns].sum():.2f}" for smooth, columns in self.smooths)
        explained = f"{self.explained:.1%} of the deviance of {plural(self.nobs, 'observation')}"
        return [("Smooths' edf", listing(each, 10, quote=False) or "none"), ("Explained", explained)]

    def tables(self) -> tuple[Part, ...]:
        ordinary = self.for_tables.estimates.table("Parametric coefficients")
        return (ordinary, self.smooth_table()) if self.smooths else (ordinary,)

    def footer(self) -> tuple[str, ...]:
        return smooth_footer(
            r_squared=self.r_squared,
            explained=self.explained,
            criterion=self.figures["reml"],
            dispersion=self.dispersion,
            rows=self.nobs,
            rows_missing=self.description.rows_missing,
        )


def _read_by(variable: Variable) -> set[str]:
    return set(columns_of(variable.expression))
