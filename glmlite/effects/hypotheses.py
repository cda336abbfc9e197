"""The tests in a table of effects: of its estimates, or of contrasts among them.

Estimates θ with the gradients G have the contrasts Cθ, whose gradients are CG and whose covariance is CG V G'C'. C is
sparse, so an estimate that a contrast does not use can be unknown without harm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.effects.adjustments import ADJUSTMENTS, adjusted
from glmlite.effects.contrasts import ALL_PAIRS, Contrast, Rows, checked_contrast, contrast_rows
from glmlite.effects.delta import estimate_table, index_of
from glmlite.errors import require_level, warn
from glmlite.fitting.fitted import Fitted
from glmlite.refusals import require_choice

# What is left of a sum below this share of its terms' sizes is rounding.
_CANCELLED = 1e-10
# Weights such as 1, −0.3333333, −0.3333333, −0.3333333 are meant to add up to zero.
_ROUNDED_WEIGHTS = 1e-6


class Estimated(Protocol):
    """Estimates with their gradients in the centred coefficients."""

    @property
    def values(self) -> Floats: ...

    @property
    def gradients(self) -> Any:
        """A row for each, dense or sparse."""

    def combined(self, weights: Any) -> Self:
        """The linear combination in each row of a sparse matrix."""


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """What `contrast=` and `adjust=` ask of a table, and the level of its intervals."""

    contrast: Contrast | None
    adjust: str
    level: float

    @classmethod
    def of(cls, contrast: Contrast | None, adjust: str | None, level: float, *, of_means: bool) -> "Hypotheses":
        require_level(level)
        contrast = None if contrast is None else checked_contrast(contrast)
        if adjust is None:
            adjust = "tukey" if of_means and contrast in ALL_PAIRS else "mvt" if contrast == "trt.vs.ctrl" else "none"
        require_choice("adjust", adjust, ADJUSTMENTS)
        if adjust == "tukey" and contrast not in ALL_PAIRS:
            warn("Tukey's adjustment is only for contrast='pairwise', so Šidák's is used. adjust='mvt' is exact.")
            adjust = "sidak"
        return cls(contrast, adjust, level)

    @property
    def are_differences(self) -> bool:
        """Whether each contrast's weights add up to zero, so that on a log scale it is the logarithm of a ratio."""
        if isinstance(self.contrast, Mapping):
            return all(abs(own.sum()) <= _ROUNDED_WEIGHTS * own.abs().sum() for own in self.contrast.values())
        return self.contrast is not None

    def tested(
        self,
        fitted: Fitted,
        estimates: Estimated,
        rows: Rows,
        *,
        with_t: bool = False,
        null: float = 0.0,
        sign: str = "-",
    ) -> tuple[pd.DataFrame, str]:
        """The table of the estimates or of their contrasts, and what its title is to end with.

        Each estimate is tested against `null`, and so a contrast against that times the sum of its weights. Tests are z
        tests, but for a survey's, or `with_t` have the degrees of freedom that the model gives each.
        """
        df_of = fitted.df_of if with_t else lambda _: fitted.design_df
        if self.contrast is None:
            index, families = _plain_rows(rows, fitted.outcomes)
            variances = fitted.covariance.of_each(estimates.gradients)
            df = df_of(estimates.gradients)
            table = estimate_table(estimates.values, variances, index, self.level, df=df, null=null)
        else:
            index, families, weights = contrast_rows(fitted, self.contrast, rows, sign)
            parts, estimates = estimates, estimates.combined(weights)
            values, variances, is_fixed = _without_rounding(fitted, parts, estimates, weights)
            df = df_of(estimates.gradients)
            table = estimate_table(values, variances, index, self.level, df=df, null=null * weights.sum(axis=1))
            table.loc[is_fixed, ["statistic", "p_value"]] = np.nan
        if not fitted.has_errors:
            return table, ", with the rows taken as equally spaced" if self.contrast == "poly" else ""
        gradients, counts = estimates.gradients, _is_planned(fitted, estimates)
        table, adjustment = adjusted(
            table,
            self.adjust,
            families,
            counts,
            lambda own: fitted.covariance.of_combinations(gradients[own]),
            df,
            self.level,
        )
        if self.contrast == "poly":
            adjustment = f"the rows taken as equally spaced and {adjustment}"
        return table, "" if self.contrast is None and self.adjust == "none" else f", with {adjustment}"


def _is_planned(fitted: Fitted, estimates: Estimated) -> Bools:
    """The tests that count in a family: those that the design allows, however the responses then fell."""
    is_known = ~np.isnan(estimates.values)
    if fitted.solution.recession is None:
        return is_known
    of_coefficients = estimates.gradients[:, : fitted.solution.layout.width]
    return is_known | ~np.isnan(replace(fitted.solution, recession=None).combinations(of_coefficients))


def _plain_rows(rows: Rows, outcomes: Sequence[str]) -> tuple["pd.Index[Any]", Ints]:
    """The index of a table without contrasts, and the family of each row."""
    keys = [(*key, outcome) for key in rows.keys for outcome in outcomes] or list(rows.keys)
    sizes = [len(group) * (len(outcomes) or 1) for group in rows.groups()]
    return index_of(keys, rows.names + ["outcome"] * bool(outcomes)), np.repeat(np.arange(len(sizes)), sizes)


def _without_rounding(fitted: Fitted, parts: Estimated, sums: Estimated, weights: Any) -> tuple[Floats, Floats, Bools]:
    """Contrasts' values and variances, and which of them the formula itself fixes.

    Without an interaction, a linear model's slopes are the same in each group. Their difference and its standard error
    are then both rounding, and the ratio of these is no test.
    """
    values, variances = sums.values, fitted.covariance.of_each(sums.gradients)
    errors = np.sqrt(np.nan_to_num(fitted.covariance.unsigned().of_each(parts.gradients)))
    is_fixed = np.sqrt(np.abs(variances)) <= _CANCELLED * (abs(weights) @ errors)
    is_zero = is_fixed & np.isfinite(values) & (np.abs(values) <= _CANCELLED * (abs(weights) @ np.abs(parts.values)))
    return np.where(is_zero, 0.0, values), np.where(is_fixed, 0.0, variances), is_fixed
