"""The distribution of which rows of a set are its events, given that k of them are.

Let the rows be events independently, with the probabilities p = 1 − q = expit(η + a). Given their number, the
distribution does not depend on a, which is chosen to make k likely. So every sum is of probabilities, and none
overflows. The probability of m events before row i follows

    fᵢ₊₁(m) = qᵢ fᵢ(m) + pᵢ fᵢ(m − 1),

which for each m is one solve with a bidiagonal matrix, for all the sets at once. With b as the same from the other end,
row i is one of exactly k events with the probability pᵢ Σₘ fᵢ(m) bᵢ(k − 1 − m), and these add up to k times that of k.
The same recursion, carrying the sum T of some values over the events, gives each row's covariance with T.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.engine.runs import Runs

# With a midway between the kth and the next η, k has a probability of at least 2⁻ⁿ. Up to here, that is far from zero.
_SAFE_ROWS = 500


class _Side:
    """The recursion from one end of the sets. Its `table` is f, as m × rows, for m below k."""

    def __init__(self, p: Floats, q: Floats, is_first: Bools, events: int) -> None:
        self._entering = np.where(is_first[1:], 0.0, p[:-1])
        self._band = np.ones((2, len(p)), order="F")
        self._band[1, :-1] = np.where(is_first[1:], 0.0, -q[:-1])
        self.table = np.empty((events, len(p)))
        for count in range(events):
            self.table[count] = self._carried(self._joined(self.table[count - 1]) if count else is_first.astype(float))

    def _joined(self, values: Floats) -> Floats:
        """The row before's, if that is an event."""
        joined = np.zeros(values.shape)
        np.multiply(values[..., :-1], self._entering, out=joined[..., 1:])
        return joined

    def _carried(self, added: Floats) -> Floats:
        solved = scipy.linalg.lapack.dtbtrs(
            self._band, added.reshape(-1, added.shape[-1]).T, "L", diag="U", overwrite_b=True
        )[0]
        return np.asarray(solved.T.reshape(added.shape))

    def sums(self, values: Floats, beyond: Floats) -> Floats:
        """For a stack of values, Σₘ E[T before the row; m events there] · `beyond`(m)."""
        carried, total = np.zeros((2, *values.shape))
        for count in range(1, len(self.table)):
            carried = self._carried(self._joined(carried + values * self.table[count - 1]))
            total += carried * beyond[count]
        return np.asarray(total)


@dataclass(frozen=True, eq=False)
class Recursion:
    """For sets that each have so many `events`, from 1 up. A row whose η is infinite is settled."""

    sets: Runs
    events: int
    logits: Floats
    sides: tuple[_Side, _Side]
    factors: Floats
    """Each row's p, over its set's probability of k."""
    probabilities: Floats
    """That each row is an event."""
    totals: Floats
    """Each set's probability of k."""

    @classmethod
    def of(cls, eta: Floats, sets: Runs, events: int) -> "Recursion":
        logits = eta + _shift(eta, sets, events)[sets.owners]
        p, q, is_first = scipy.special.expit(logits), scipy.special.expit(-logits), sets.places == 0
        forward, backward = _Side(p, q, is_first, events), _Side(p[::-1], q[::-1], np.roll(is_first, -1)[::-1], events)
        paths = np.einsum("mi,mi->i", forward.table, backward.table[::-1, ::-1])
        totals = sets.sums(p * paths) / events
        factors = p / totals[sets.owners]
        return cls(sets, events, logits, (forward, backward), factors, np.minimum(factors * paths, 1.0), totals)

    def log_probability(self, is_event: Bools) -> Floats:
        """In each set, that of these rows being its events."""
        own = self.sets.sums(scipy.special.log_expit(np.where(is_event, self.logits, -self.logits)))
        return np.asarray(own - np.log(self.totals))

    def covariances(self, values: Floats) -> Floats:
        """For a stack of values, that of each row's being an event with their sum over the events."""
        (forward, backward), sets, is_open = self.sides, self.sets, np.isfinite(self.logits)
        # Settled rows add only a constant. With the others centred, the sum's mean is zero, and nothing cancels.
        shares = self.probabilities * is_open
        values = is_open * (values - sets.total(shares * values) / np.maximum(sets.total(shares), 0.5))
        before = forward.sums(values, backward.table[::-1, ::-1])
        after = backward.sums(values[:, ::-1], forward.table[::-1, ::-1])[:, ::-1]
        return np.asarray((before + after) * self.factors + self.probabilities * values)


def around_threshold(values: Floats, sets: Runs, events: int) -> Floats:
    """In each set, the next value below the kth greatest, and that one."""
    found = np.empty((2, len(sets.starts)))
    for members, rows in sets.by_size():
        found[:, members] = np.sort(values[rows], axis=1)[:, [-events - 1, -events]].T
    return found


def _shift(eta: Floats, sets: Runs, events: int) -> Floats:
    """For each set, an a under which about k events are expected."""
    shift = np.nan_to_num(-around_threshold(eta, sets, events).sum(axis=0) / 2, posinf=0.0, neginf=0.0)
    if (rows := int(sets.sizes.max())) > _SAFE_ROWS:
        # The expected number is within 1 of k somewhere within log n of there.
        for reach in np.log(rows) / 2 ** np.arange(1, rows.bit_length()):
            shift += np.where(sets.sums(scipy.special.expit(eta + shift[sets.owners])) < events, reach, -reach)
    return np.asarray(shift)
