"""The random-effects terms that cannot be estimated, or that would take too long."""

from collections.abc import Sequence

import numpy as np

from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, LimitError, listing
from glmlite.formula.specification import RandomTerm
from glmlite.limits import MOST_CROSSED_EFFECTS, MOST_CROSSED_LEVELS, MOST_TERM_COLUMNS
from glmlite.solve.densities import own_parameter
from glmlite.solve.mixed.problem import MixedProblem


def require_estimable(problem: MixedProblem, terms: Sequence[RandomTerm]) -> None:
    """Refuse a term whose groups cannot show a variance."""
    design, family = problem.terms.design, problem.glm.family
    for term, factor, transform in zip(terms, problem.terms.factors, problem.terms.transforms, strict=True):
        sizes = np.bincount(design.factors[factor].codes, np.maximum(problem.responses.freq_weights, 1))
        if np.count_nonzero(sizes) < 2:
            raise DataError(
                f"{term.grouping.name} has only one group in the rows that are used, so {term.label} has no variance "
                "between groups to estimate. Leave the term out."
            )
        if not transform.size:
            raise DataError(f"The columns of {term.label} are zero in every row that is used. Leave the term out.")
        if sizes.max() <= 1 and term.design.intercept and own_parameter(family) == "dispersion":
            raise DataError(
                f"{term.grouping.name} has a group for each row, so the variance of {term.label} cannot be told from "
                f"the {family.name} family's own. Leave the term out, or group by what several rows share."
            )


def require_size(problem: MixedProblem, terms: Sequence[RandomTerm]) -> None:
    """Refuse crossed factors whose dense matrix is too large, and a model that would not fit in memory."""
    design, rows, width = problem.terms.design, len(problem.responses.y), problem.glm.layout.width
    crossed = sum(factor.size for factor in design.factors[design.chained :])
    if crossed > MOST_CROSSED_EFFECTS:
        names = [term.grouping.name for term in terms]
        others = (name for name, factor in zip(names, problem.terms.factors, strict=True) if factor >= design.chained)
        raise LimitError(
            f"Crossed with {names[problem.terms.factors.index(0)]}, there are {crossed:,} effects of "
            f"{listing(dict.fromkeys(others), quote=False)}. The limit is {MOST_CROSSED_EFFECTS:,}, as the time grows "
            "with their cube. Keep fewer of these groups, merge the rare ones, or drop a slope. If the groups are "
            "nested, write (1 | a/b)."
        )
    levels, nesting, columns = len(problem.levels), problem.nesting, design.columns[-1].stop
    if levels > MOST_CROSSED_LEVELS and not nesting:
        raise LimitError(
            f"A fixed factor of {levels:,} columns is crossed with the groups of "
            f"{listing(dict.fromkeys(term.grouping.name for term in terms), quote=False)}, which are too many to keep "
            f"it sparse. The limit is then {MOST_CROSSED_LEVELS:,} columns, as the time grows with their cube. Give "
            "that factor random effects too, or keep fewer groups."
        )
    dense, beside = (width - levels, sum(design.factors[at].size for at in nesting.crossed)) if nesting else (width, 0)
    needed = rows * (2 * dense + 3 * columns**2 + 30) + 6 * design.size * (dense + columns**2) + 6 * crossed**2
    needed += 12 * (dense + beside) * (levels + beside)
    require_memory(
        needed,
        f"A mixed model of {rows:,} rows, {width:,} fixed effects and {design.size:,} random ones",
        "Give a factor of many levels random effects, in place of fixed ones, or use fewer rows.",
    )


def require_narrow(terms: Sequence[RandomTerm]) -> None:
    """Refuse a term of very many columns, whose covariance would have hundreds of parameters."""
    for term in terms:
        if term.design.width > MOST_TERM_COLUMNS:
            widest, groups = max(term.design.terms, key=lambda own: own.width).label, term.grouping.name
            raise LimitError(
                f"{term.label} has {term.design.width:,} columns, each with a variance and a correlation with every "
                f"other. The limit is {MOST_TERM_COLUMNS}. If {widest} names groups, it belongs after the bar, as in "
                f"(1 | {widest}) or (1 | {groups}:{widest})."
            )


def require_one_scalar_term(nodes: int, problem: MixedProblem, terms: Sequence[RandomTerm]) -> None:
    """Refuse quadrature for an integral of several dimensions."""
    if nodes > 1 and problem.terms.design.columns[-1].stop > 1:
        raise GlmliteError(
            f"quadrature={nodes} needs one random effect for each group, as in (1 | g), and the model has "
            f"{listing((term.label for term in terms), quote=False)}. Use quadrature=None, for Laplace's approximation."
        )
