"""`ave` and `rank`, which place a row among the others. What they learn is a table, in which any row is looked up.

So a new row gets its group's value in the fit, or the rank that its value has among the fit's: the number below it,
plus (1 + the number equal to it) / 2. Ranks that go by the order of the rows have no such table, and stay with them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.quantiles import in_units
from glmlite.data.table import Table
from glmlite.data.values import Factor, Value, as_factor, has_labels, is_missing, numbers
from glmlite.errors import DataError, FormulaError, listing, plural
from glmlite.formula.expression import Apply, Constant, Expression, Operand, columns_of, computed, kernel
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual
from glmlite.formula.functions.factors import learned, with_learned_levels
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.specimens import FEWEST_ROWS

_SUMMARIES = ("mean", "median", "sum", "min", "max", "sd", "var", "length")
_TIES = ("average", "min", "max", "first", "last")
_AS_A_COLUMN = "Compute it as a column beforehand."


@binder("ave", maskable=True)
def _bind_ave(site: Site, *operands: Expression, fun: Expression | None = None) -> Expression:
    x, *groups = operands
    table = group_table(site, x, groups, fun)
    values = table["value"].to_numpy(float)
    if not groups:
        return site.constant(values)
    labels = [table.index.get_level_values(at).tolist() for at in range(len(groups))]
    fewest = int(table["rows"][table["rows"] > 0].min()) if table["rows"].any() else 0
    factors = [learned(site, by, list(dict.fromkeys(own)), False) for by, own in zip(groups, labels, strict=True)]
    return site.apply("group value", *factors, labels=labels, values=values, fewest=fewest)


def group_table(site: Site, x: Expression, groups: list[Expression], fun: Expression | None) -> pd.DataFrame:
    """Each group's number of `rows`, and its `value`. As in R, one missing entry makes that missing."""
    summary = "".join(site.sample.labels(fun)) if fun else "mean"
    if summary not in _SUMMARIES:
        raise site.error(f"FUN must be one of {', '.join(_SUMMARIES)}. {_AS_A_COLUMN}")
    if summary == "median" and not isinstance(site.sample.source, Table):
        raise site.error(f"medians of groups need all the rows at once, and not a Dask frame. {_AS_A_COLUMN}")
    if constants := [each.label for each in (x, *groups) if isinstance(each, Constant)]:
        raise site.error(f"{constants[0]} must have a value for each row.")
    sample, repeated = site.sample, site.sample.freq_weights
    # A count of labels reads no numbers.
    x = site.apply("is.na", x) if summary == "length" else x
    unit = sample.unit(x)
    # This also tells the sample that something is learned from it.
    centre = np.nan_to_num(sample.mean(x), posinf=0.0, neginf=0.0)

    def of_table(table: Table) -> list[pd.DataFrame]:
        factors = [as_factor(computed(each, table), each.label) for each in groups]
        codes: list[Any] = [own.codes for own in factors]
        keys = pd.MultiIndex([own.levels for own in factors], codes) if factors else None
        weights = numbers(computed(repeated, table), "freq_weights") if repeated else np.ones(len(table))
        values = numbers(computed(x, table), x.label)
        return [_sums(keys, values, np.nan_to_num(weights).clip(0), centre, unit if summary == "median" else None)]

    parts = pd.concat(sample.source.reduce(of_table, columns_of(x, *groups, *filter(None, [repeated]))))
    return _merged(parts, summary, unit)


def _sums(keys: pd.MultiIndex | None, x: Floats, weights: Floats, centre: float, unit: float | None) -> pd.DataFrame:
    """The statistics of each group in one table, with medians if there is a `unit`. Rows without a group have none."""
    keys = pd.MultiIndex.from_arrays([np.zeros(len(x))]) if keys is None else keys
    known = np.all([own >= 0 for own in keys.codes], axis=0)
    keys, x, weights = keys[known], x[known], weights[known]
    cells = pd.DataFrame(dict(enumerate(keys.codes)))
    codes = cells.groupby(list(cells.columns), sort=False).ngroup().to_numpy()
    index = keys[np.unique(codes, return_index=True)[1]]
    # A group whose rows all have a frequency of zero is still evaluated.
    codes, x, weights = codes[weights > 0], x[weights > 0], weights[weights > 0]

    def total(values: Floats | None) -> Floats:
        return np.bincount(codes, values, len(index)).astype(float)

    count, shifted = total(weights), total(weights * (x - centre))
    extremes = pd.Series(x).groupby(codes).agg(["min", "max"]).reindex(range(len(index))).set_axis(index)
    sums = extremes.assign(rows=total(None), count=count, sum=total(weights * x), shifted=shifted)
    sums["squares"], sums["missing"] = total(weights * (x - centre - (shifted / count)[codes]) ** 2), total(np.isnan(x))
    return sums if unit is None else sums.assign(median=_medians(codes, x, in_units(weights, unit), len(index)))


def _medians(codes: Ints, x: Floats, repeats: Floats, groups: int) -> Floats:
    order = np.lexsort((x, codes))
    counts = np.bincount(codes, repeats, groups)
    middles = (np.ceil(counts) - 1) / 2
    ranks = np.cumsum(counts) - counts + [np.floor(middles), np.ceil(middles)]
    positions = np.cumsum(repeats[order]).searchsorted(ranks, "right")
    return np.asarray(np.r_[x[order], np.nan][positions].mean(axis=0))


def _merged(parts: pd.DataFrame, summary: str, unit: float) -> pd.DataFrame:
    """One row for each group, from those of the partitions."""
    levels = list(range(parts.index.nlevels))
    grouped = parts.groupby(level=levels)
    sums = grouped.sum()
    if summary in ("sd", "var"):
        # Squares about each partition's own mean, and those between the partitions.
        gaps = parts["shifted"] / parts["count"] - grouped["shifted"].transform("sum") / grouped["count"].transform(
            "sum"
        )
        squares = sums["squares"] + (parts["count"] * gaps**2).groupby(level=levels).sum()
        value = (squares / (sums["count"] - unit)).where(sums["count"] > unit) ** (0.5 if summary == "sd" else 1)
    elif summary in ("min", "max"):
        value = grouped[summary].agg(summary)
    else:
        value = sums["sum"] / sums["count"] if summary == "mean" else sums["count" if summary == "length" else summary]
    return sums.assign(value=value.where((sums["missing"] == 0) & (sums["rows"] > 0)))


@kernel("group value")
def _group_value(label: str, *groups: Operand, labels: list[list[str]], values: Floats, fewest: int) -> Value:
    factors = [as_factor(each.value, each.label) for each in groups]
    known = pd.MultiIndex.from_arrays(labels)
    codes = [own.positions_in(levels.tolist())[own.codes] for own, levels in zip(factors, known.levels, strict=True)]
    positions = pd.MultiIndex.from_arrays(known.codes).get_indexer(pd.MultiIndex.from_arrays(codes))
    if (unseen := (positions < 0) & np.all([own.codes >= 0 for own in factors], axis=0)).any():
        cells = dict.fromkeys(map(", ".join, zip(*(own.labels()[unseen] for own in factors), strict=True)))
        raise DataError(
            f"{label} has no value for {listing(cells)}, which the fit never saw. To predict for new groups, compute "
            "it as a column of both the fit's data and the new data."
        )
    return np.asarray(np.r_[values, np.nan][positions])


@binder("rank", maskable=True)
def _bind_rank(
    site: Site, x: Expression, na_last: Expression | None = None, ties_method: Expression | None = None
) -> Expression:
    sample = site.sample
    if not isinstance(sample.source, Table):
        raise site.error(f"ranks need all the rows at once, and not a Dask frame. {_AS_A_COLUMN}")
    asked = "".join(sample.labels(ties_method)) if ties_method else "average"
    if len(ties := [own for own in _TIES if own.startswith(asked)]) != 1:
        raise site.error(f"ties.method must be one of {listing(_TIES)}.")
    if has_labels(sample.typed(x)):
        x = replace(site, label=x.label).apply("level number", with_learned_levels(site, x))
    missing, gaps = _place_of_missing(site, na_last), int(is_missing(sample.typed(x)).sum())
    distinct, counts = sample.reduce(x, _counted)
    if gaps and missing != "keep":
        sample.notices.append(
            f"In {site.label}, {x.label} is missing in {plural(gaps, 'row')}, which are ranked {missing}, as in R. "
            'To leave them out, add na.last = "keep".'
        )
    elif ties[0] not in ("first", "last") or (counts == 1).all():
        method = "average" if ties[0] in ("first", "last") else ties[0]
        return site.apply("rank", x, distinct=distinct, totals=np.r_[0, np.cumsum(counts)], ties=method)
    if sample.freq_weights:
        raise site.error('with freq_weights, a row has one rank. Use na.last = "keep", and the ties "average".')
    return site.apply("rank in order", x, ties=ties[0], missing=missing)


def _place_of_missing(site: Site, na_last: Expression | None) -> str:
    if na_last is None:
        return "last"
    value = site.sample.constant(na_last)
    if is_missing(value).all() or (isinstance(value, Factor) and value.labels().tolist() == ["keep"]):
        return "keep"
    return "last" if site.sample.flag(na_last, True) else "first"


def _counted(x: Floats, weights: Floats) -> tuple[Floats, Any]:
    distinct, which = np.unique(x, return_inverse=True)
    return distinct, np.bincount(which, weights, len(distinct))


@kernel("rank")
def _rank(label: str, x: Operand, distinct: Floats, totals: Floats, ties: str) -> Value:
    values = x.numbers
    lowest, highest = totals[distinct.searchsorted(values, "left")] + 1, totals[distinct.searchsorted(values, "right")]
    ranks = lowest if ties == "min" else highest if ties == "max" else (lowest + highest) / 2
    return np.where(np.isnan(values), np.nan, ranks)


def _slope_of_rank(x: Dual, **options: Any) -> Any:
    """Zero, the slope of steps, would say that the variable has no effect."""
    raise FormulaError(f"The rank of {x.label} moves in steps, so it has no slope. Use gl.avg_comparisons.")


KERNEL_SLOPES["rank"] = _slope_of_rank


@kernel("rank in order")
def _rank_in_order(label: str, x: Operand, ties: Any, missing: str) -> Value:
    values = pd.Series(x.numbers)
    found = values[::-1].rank(method="first")[::-1] if ties == "last" else values.rank(method=ties)
    ranks, gaps = found.to_numpy(copy=True), values.isna().to_numpy()
    if missing != "keep":
        count = int(gaps.sum())
        ranks += count if missing == "first" else 0
        ranks[gaps] = np.arange(1, count + 1) + (0 if missing == "first" else len(ranks) - count)
    return ranks


def require_no_rows(node: Apply) -> None:
    """Refuse to save a table that would give away rows of the data."""
    if node.function == "rank":
        held = "each value of a column"
    elif node.function == "group value" and node.options["fewest"] < FEWEST_ROWS:
        held = f"the values of groups of fewer than {FEWEST_ROWS} rows"
    else:
        return
    raise DataError(f"{node.label} holds {held}, and a saved model holds no rows of the data. {_AS_A_COLUMN}")
