"""Summaries of a whole column, which become constants. They skip missing values."""

from collections.abc import Callable

import numpy as np

from glmlite.data.quantiles import in_units
from glmlite.data.values import Factor
from glmlite.engine.rows import Extent, merge_all
from glmlite.formula.expression import Constant, Expression
from glmlite.formula.functions.registry import Site, binder

# A spread below this share of the centre, some 45 roundings, is what rounding leaves of a constant column.
_LEAST_SPREAD = 1e-14


@binder("mean")
def _mean(site: Site, x: Expression, trim: Expression | None = None, na_rm: Expression | None = None) -> Expression:
    share = site.sample.number(trim) if trim else 0.0
    if not 0 <= share < 0.5:
        raise site.error("trim must be at least 0 and below 0.5.")
    if not share:
        return site.constant(site.sample.mean(x))
    unit = site.sample.unit(x)
    count = site.sample.reduce(x, lambda _, weights: in_units(weights, unit).sum())
    cut = np.floor(share * count)
    low, high = site.sample.at_ranks(x, lambda count: np.array([cut, max(count - cut - 1, cut)]))
    # Clipping turns each trimmed value into one of the two ends, which are then taken out.
    clipped = site.sample.reduce(x, lambda values, weights: in_units(weights, unit) @ values.clip(low, high))
    return site.constant((clipped - cut * (low + high)) / (count - 2 * cut))


@binder("sd", "var")
def _spread(site: Site, x: Expression, na_rm: Expression | None = None) -> Expression:
    deviation = site.sample.root_mean_square(x, site.sample.mean(x))
    return site.constant(deviation if site.function == "sd" else deviation**2)


@binder("min", "max", "range")
def _extreme(site: Site, *operands: Expression, na_rm: Expression | None = None) -> Expression:
    extent = merge_all(site.sample.reduce(x, lambda values, _: Extent.of(values)) for x in operands)
    return site.constant({"min": extent.low, "max": extent.high}.get(site.function, [extent.low, extent.high]))


@binder("length", maskable=True)
def _length(site: Site, x: Expression) -> Expression:
    """Unlike the others, it counts missing values, as R's does."""
    if isinstance(x, Constant):
        return site.constant(len(x.value))
    is_missing = site.apply("is.na", x)
    unit = site.sample.unit(is_missing)
    return site.constant(site.sample.reduce(is_missing, lambda _, weights: in_units(weights, unit).sum()))


@binder("sum", maskable=True)
def _sum(site: Site, x: Expression, na_rm: Expression | None = None) -> Expression:
    unit = site.sample.unit(x)
    return site.constant(site.sample.reduce(x, lambda values, weights: in_units(weights, unit) @ values))


@binder("median")
def _median(site: Site, x: Expression, na_rm: Expression | None = None) -> Expression:
    return site.constant(site.sample.quantiles(x, np.array([0.5])))


@binder("quantile")
def _quantile(
    site: Site,
    x: Expression,
    probs: Expression | None = None,
    na_rm: Expression | None = None,
    names: Expression | None = None,
    type: Expression | None = None,
) -> Expression:
    shares = site.sample.numbers(probs) if probs else np.linspace(0, 1, 5)
    if ((shares < 0) | (shares > 1)).any():
        raise site.error("probs must lie between 0 and 1.")
    definition = site.sample.whole(type, f"In {site.label}, type", 1, 9) if type else 7
    return site.constant(site.sample.quantiles(x, shares, definition=definition))


@binder("IQR", maskable=True)
def _interquartile_range(
    site: Site, x: Expression, na_rm: Expression | None = None, type: Expression | None = None
) -> Expression:
    return site.constant(np.diff(site.sample.numbers(_quantile(site, x, site.constant([0.25, 0.75]), type=type))))


@binder("scale")
def _scale(site: Site, x: Expression, center: Expression | None = None, scale: Expression | None = None) -> Expression:
    sample = site.sample

    def setting(option: Expression | None, learn: Callable[[], float], off: float) -> float:
        """A number stands for itself, and a logical says whether to learn one."""
        if option and not isinstance(sample.constant(option), Factor):
            return sample.number(option)
        return learn() if sample.flag(option, True) else off

    site.one_column(x)
    middle = setting(center, lambda: sample.mean(x), 0.0)
    unit = setting(scale, lambda: sample.root_mean_square(x, middle), 1.0)
    return _scaled(site, x, middle, unit, middle)


@binder("center", maskable=True)
def _center(site: Site, x: Expression) -> Expression:
    return _scaled(site, x, mean := site.sample.mean(site.one_column(x)), None, mean)


@binder("standardize", maskable=True)
def _standardize(
    site: Site,
    x: Expression,
    center: Expression | None = None,
    rescale: Expression | None = None,
    ddof: Expression | None = None,
) -> Expression:
    """patsy's, which divides by the deviation about the mean even where that is not taken away."""
    sample = site.sample
    mean = sample.mean(site.one_column(x))
    count, _, squares = sample.moments(x, mean)
    lost = sample.number(ddof) * sample.unit(x) if ddof else 0.0
    unit = float(np.sqrt(np.divide(squares, count - lost))) if sample.flag(rescale, True) else None
    return _scaled(site, x, mean if sample.flag(center, True) else 0.0, unit, mean)


def _scaled(site: Site, x: Expression, middle: float, unit: float | None, mean: float) -> Expression:
    """X less its `middle`, in a `unit` that was measured about the `mean`, if in any."""
    if unit is not None and not (np.isfinite(unit) and abs(unit) > _LEAST_SPREAD * abs(mean)):
        raise site.error(f"{x.label} is constant, infinite or all missing, so it cannot be scaled. Leave it out.")
    constants = (Constant(name, np.array([value])) for name, value in (("center", middle), ("scale", unit or 1.0)))
    return site.apply("arithmetic", x, *constants, operators=["-", "/"])
