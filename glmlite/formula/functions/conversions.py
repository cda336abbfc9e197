"""Functions that change a column's type: to truth values, indicators, a plain vector, or text that joins several."""

import numpy as np
import pandas as pd

from glmlite.data.values import Factor, Matrix, Value, as_factor, from_labels, has_labels, logical, truth
from glmlite.errors import listing
from glmlite.formula.expression import Expression, Operand, kernel
from glmlite.formula.functions.factors import learned
from glmlite.formula.functions.registry import Site, binder

_TRUTH = dict.fromkeys(["TRUE", "true", "True", "T"], 1) | dict.fromkeys(["FALSE", "false", "False", "F"], 0)


@binder("as.logical", maskable=True)
def _bind_as_logical(site: Site, x: Expression) -> Expression:
    return site.apply("as logical", x)


@kernel("as logical")
def _as_logical(label: str, x: Operand) -> Value:
    if not has_labels(x.value):
        return truth(x.value, x.label)
    codes = np.array([*(_TRUTH.get(level, -1) for level in x.value.levels), -1])[x.value.codes]
    return logical(codes > 0, codes < 0)


@binder("as.vector", maskable=True)
def _as_vector(site: Site, x: Expression) -> Expression:
    return site.apply("as text", x) if has_labels(site.sample.typed(x)) else site.one_column(x)


@binder("paste", maskable=True)
def _bind_paste(site: Site, *operands: Expression, sep: Expression | None = None) -> Expression:
    return site.apply("paste", *operands, separator="".join(site.sample.labels(sep)) if sep else " ")


@binder("paste0", maskable=True)
def _bind_paste0(site: Site, *operands: Expression) -> Expression:
    return site.apply("paste", *operands, separator="")


@kernel("paste")
def _paste(label: str, *operands: Operand, separator: str) -> Value:
    """Only the combinations that occur are written out. As in R, a missing value is the text NA."""
    joined, *others = (_as_text(each) for each in operands)
    for other in others:
        width = len(other.levels)
        codes, cells = pd.factorize(joined.codes.astype(np.int64) * width + other.codes)
        labels = [joined.levels[cell // width] + separator + other.levels[cell % width] for cell in cells.tolist()]
        joined = from_labels(codes, labels, "text")
    return joined


def _as_text(x: Operand) -> Factor:
    factor = as_factor(x.value, x.label)
    codes = np.where(factor.codes < 0, len(factor.levels), factor.codes.astype(np.intp))
    return from_labels(codes, [*factor.levels, "NA"], "text")


@binder("dummy", maskable=True)
def _bind_dummy(site: Site, f: Expression, levelsToKeep: Expression | None = None) -> Expression:
    """lme4's: a column of zeros and ones for each of some levels, by default all but the first."""
    levels = site.sample.levels(f).occurring()
    kept = site.sample.labels(levelsToKeep) if levelsToKeep else list(levels[1:])
    if not kept or not set(kept) <= set(levels):
        raise site.error(f"the levels to keep must be among {listing(levels)}.")
    return site.apply("dummy", learned(site, f, levels, ordered=False), levels=kept)


@kernel("dummy")
def _dummy(label: str, f: Operand, levels: list[str]) -> Value:
    factor = as_factor(f.value, f.label)
    columns = factor.recoded(levels).codes == np.arange(len(levels))[:, None]
    return Matrix(np.where(factor.codes < 0, np.nan, columns), tuple(levels))
