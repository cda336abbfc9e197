"""Combinations of factors' levels, as matrices of codes with a row for each cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.formula.table import Table
from glmlite.inference.columns import Profile
from glmlite.models.result import Result


def occurring_cells(model: Result, profiles: Sequence[Profile]) -> Ints:
    """The combinations of some columns' codes in the rows of a fit, in order, as cells × columns."""

    def cells(table: Table, rows: Ints) -> list[Ints]:
        codes = np.array([profile.codes(table)[rows] for profile in profiles]).T
        return [distinct_rows(codes[(codes >= 0).all(axis=1)])]

    return distinct_rows(np.vstack(model.observations.over_tables(cells, [each.column.name for each in profiles])))


def distinct_rows(codes: Ints) -> Ints:
    """A matrix's rows, once each and in order."""
    return codes[np.unique(ranks_of(codes), return_index=True)[1]]


def positions_among(cells: Ints, codes: Ints) -> Ints:
    """For each row of `codes`, the row of `cells` that equals it, or −1."""
    ranks = ranks_of(np.vstack([cells, codes]))
    positions = np.full(len(ranks), -1)
    positions[ranks[: len(cells)]] = np.arange(len(cells))
    return positions[ranks[len(cells) :]]


def ranks_of(codes: Ints) -> Ints:
    """Each row's rank among the distinct rows. Ranking after each column keeps the numbers from overflowing."""
    ranks = np.zeros(len(codes), dtype=np.intp)
    for column in codes.T.astype(np.intp):
        ranks = pd.factorize(ranks * (column.max(initial=0) + 2) + column, sort=True)[0]
    return ranks
