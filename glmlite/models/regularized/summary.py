"""The summary of a regularized fit: the penalty, its loss as ``print.cv.glmnet`` shows it, and what survives."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glmlite.arrays import Bools
from glmlite.errors import listing
from glmlite.fitting.capabilities import HasPenaltyPath
from glmlite.report import FramePart, Part, TitledFrame, deviance_footer

# More coefficients than this are no summary.
_MOST_SHOWN = 24


def penalty_in_words(fitted: HasPenaltyPath, rule: str | None) -> str:
    """What the penalty is, and how it was chosen."""
    text = f"{fitted.penalty:.4g}, {fitted.shrinkage_name}"
    return f"{text}, by {fitted.losses.folds:,}-fold cross-validation ({rule})" if fitted.losses else text


def remarks_on_grid(fitted: HasPenaltyPath, is_penalised: Bools) -> Iterator[str]:
    """That the best penalty may lie beyond the grid."""
    if fitted.losses and fitted.l1_ratio == 0 and not fitted.solution.coefficients[is_penalised].any():
        yield "This is the first point of a ridge's path, which stands for an infinite penalty."
    if (losses := fitted.losses) and losses.is_still_falling:
        yield (
            f"The loss is still falling at the smallest penalty tried, {losses.penalties[-1]:.4g}. To try smaller "
            "ones, give grid=."
        )


def loss_table(fitted: HasPenaltyPath) -> pd.DataFrame:
    """As `RegularizedResult.cv`."""
    losses = fitted.losses
    assert losses
    nonzero = fitted.count_nonzero(fitted.coefficients_by_penalty()[1])
    columns = {"penalty": losses.penalties, "loss": losses.means, "std_error": losses.errors, "nonzero": nonzero}
    return pd.DataFrame(columns)


def tables(fitted: HasPenaltyPath) -> tuple[Part, ...]:
    """The losses of the two rules, if there are any; the terms that survive; and their coefficients."""
    found = [_terms(fitted), _coefficients(fitted)]
    if losses := fitted.losses:
        rules = ["min", "1se"]
        table = loss_table(fitted).iloc[[losses.chosen(rule) for rule in rules]].set_axis(rules)
        found.insert(0, TitledFrame.of(table, [f"Held-out loss ({fitted.loss_name}):"]))
    return tuple(FramePart(table) for table in found if table is not None)


def _terms(fitted: HasPenaltyPath) -> TitledFrame | None:
    """Only where a term has several columns does this tell more than the coefficients do."""
    estimates = fitted.estimates
    if all(len(columns) == 1 for columns in estimates.terms.values()):
        return None
    is_nonzero = np.nan_to_num(estimates.values) != 0
    counts = {label: (len(columns), int(is_nonzero[columns].sum())) for label, columns in estimates.terms.items()}
    table = pd.DataFrame.from_dict(counts, "index", columns=["columns", "nonzero"])
    return (
        TitledFrame.of(table[table["nonzero"] > 0], ["Terms that survive:"], rows="term")
        if table["nonzero"].any()
        else None
    )


def _coefficients(fitted: HasPenaltyPath) -> TitledFrame:
    estimates, first = fitted.estimates, int(fitted.specification.intercept)
    values = np.nan_to_num(estimates.values, posinf=np.inf, neginf=-np.inf)
    columns, notes = np.flatnonzero(values[first:]) + first, []
    if len(columns) > _MOST_SHOWN:
        notes.append(
            f"These are the {_MOST_SHOWN} of {len(columns):,} that do most for a standard deviation of their columns. "
            "All are in .params."
        )
        sizes = np.abs(values[columns]) * fitted.deviations[columns]
        columns = np.sort(columns[np.argsort(-sizes, kind="stable")[:_MOST_SHOWN]])
    if dropped := [label for label, own in estimates.terms.items() if not values[own].any()]:
        notes.append(f"Shrunk to zero: {listing(dropped, 20, quote=False)}.")
    columns = np.r_[np.arange(first), columns]
    shown = (values[columns], [estimates.names[column] for column in columns]) if len(columns) else ([0.0], ["(none)"])
    table = pd.DataFrame({"estimate": shown[0]}, shown[1])
    return TitledFrame.of(table, ["Nonzero coefficients:"], notes=notes, rows="term")


def footer(fitted: HasPenaltyPath) -> tuple[str, ...]:
    """The deviances, on effective degrees of freedom."""
    missing, df_resid = fitted.description.rows_missing, round(fitted.df_resid, 2)
    deviances = deviance_footer(fitted.null_deviance, fitted.df_null, fitted.deviance, df_resid, missing, fitted.aic)
    return (*deviances, *(f"{name}: {value:.4g}" for name, value, _ in fitted.auxiliary))
