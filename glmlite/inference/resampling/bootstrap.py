"""The bootstrap: the model again on samples of its units, drawn with replacement, or on responses drawn from it.

The standard error is the draws' standard deviation. The interval's ends are their order statistics at the ranks
(n + 1) α / 2 and (n + 1) (1 − α / 2), interpolated.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import generator_of, require_count
from glmlite.arrays import Floats
from glmlite.data.quantiles import interpolated, quantile_ranks
from glmlite.engine import progress
from glmlite.engine.machine import require_memory
from glmlite.errors import GlmliteError, type_name, warn
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.result import Result, tested_state_of
from glmlite.inference.resampling.draws import TROUBLES, Draw, as_series, draws_of
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import Exported, NamedFrame, Section, TitledFrame

# Far more than any interval needs, so a larger number is a mistake.
MOST_DRAWS = 10_000_000
# Hyndman and Fan's definition that puts the quantile p at the rank (n + 1) p.
_PERCENTILES = 6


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


@knows_habits
def bootstrap(
    model: Result,
    n: int = 1000,
    *,
    statistic: Callable[[Any], Any] | None = None,
    cluster: Any = None,
    parametric: bool | None = None,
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
    parametric : bool, optional
        True keeps the rows and draws new responses from the model's distribution, as is always done for a mixed model.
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
    fitted = tested_state_of(model, "bootstrap").require_no_design("bootstrap")
    require_count("n", n, 2, MOST_DRAWS)
    if parametric is not None:
        require_choice("parametric", parametric, [True, False])
    share, seed = upper_share(level), generator_of(rng).integers(2**32, size=4).tolist()
    if statistic is not None and not callable(statistic):
        raise GlmliteError(f"statistic must be a function, such as lambda m: m.params, not {type_name(statistic)}.")
    with fitted.computing("Bootstrapping"):
        draws = draws_of(fitted, cluster, seed, parametric=parametric)
        estimate = draws.estimate() if statistic is None else as_series(statistic(model))
        require_memory(4 * n * (len(estimate) + 1), f"Keeping {n:,} draws of {len(estimate):,} values", "Take fewer.")
        found = draws.coefficients(n) if statistic is None else draws.statistics(n, statistic, estimate.index)
        values, flags, failure = _collected(found, n, len(estimate))
        if statistic is None and (hidden := len(fitted.estimates.names) - len(fitted.for_tables.estimates.names)):
            estimate, values = estimate.iloc[:-hidden], values[:, :-hidden]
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


def _collected(found: Iterator[Draw], n: int, width: int) -> tuple[Floats, Any, str | None]:
    """The draws' values and their troubles, and why the first failure happened."""
    values, flags, failure = np.full((n, width), np.nan), np.zeros((n, len(TROUBLES)), dtype=bool), None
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
