"""Functions that read a factor's levels, or put them in another order."""

import numpy as np

from glmlite.data.levels import Levels
from glmlite.data.values import Factor, taken
from glmlite.formula.expression import Constant, Expression
from glmlite.formula.functions.among_rows import group_table
from glmlite.formula.functions.factors import learned, level_numbers
from glmlite.formula.functions.registry import Site, binder


@binder("unclass", maskable=True)
def _unclass(site: Site, x: Expression) -> Expression:
    return level_numbers(site, x) or x


@binder("nlevels", maskable=True)
def _count_levels(site: Site, x: Expression) -> Expression:
    return site.constant(len(_levels_of_factor(site, x).all()))


@binder("levels", maskable=True)
def _levels(site: Site, x: Expression) -> Expression:
    found = _levels_of_factor(site, x)
    labels = found.all()
    if labels != found.occurring():
        # A model keeps no label that its rows lack, as it may name someone who was removed.
        raise site.error(f"{x.label} has levels that no row has. Write levels(droplevels({x.label})).")
    return Constant(site.label, Factor(np.arange(len(labels)), labels, "text"))


@binder("rev", maskable=True)
def _reverse(site: Site, x: Expression) -> Expression:
    values = site.sample.constant(x)
    return Constant(site.label, taken(values, np.arange(len(values))[::-1]))


@binder("reorder", maskable=True)
def _reorder(
    site: Site, *operands: Expression, fun: Expression | None = None, decreasing: Expression | None = None
) -> Expression:
    """Tied levels keep their order, and those with a missing value come last."""
    if len(operands) != 2:
        raise site.error("reorder takes a factor and a column of numbers, and then FUN = by name.")
    x, by = operands
    found, table = site.sample.levels(x), group_table(site, by, [x], fun)
    levels = found.occurring()
    scores = table["value"].set_axis(table.index.get_level_values(0)).reindex(list(levels)).to_numpy(float)
    order = np.argsort(-scores if site.sample.flag(decreasing, False) else scores, kind="stable")
    return learned(site, x, [levels[at] for at in order], found.ordered)


def _levels_of_factor(site: Site, x: Expression) -> Levels:
    if not isinstance(site.sample.typed(x), Factor):
        raise site.error(f"{x.label} is no factor, and so has no levels. Write factor({x.label}).")
    return site.sample.levels(x)
