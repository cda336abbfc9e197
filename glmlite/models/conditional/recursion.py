"""The distribution of which rows of a set are its events, given that k of them are.

Let the rows be events independently, with the probabilities p = expit(η + a). Given their number, the distribution does
not depend on a, which is chosen to make k likely. So every sum is of probabilities, and none overflows. With

    fᵢ(m) = P(m events before row i),                  fᵢ₊₁(m) = qᵢ fᵢ(m) + pᵢ fᵢ(m − 1),
    bᵢ(m) = P(k − m events in row i and after it),     bᵢ(m) = qᵢ bᵢ₊₁(m) + pᵢ bᵢ₊₁(m + 1),

k has the probability b₀(0), and row i is an event with the probability pᵢ Σₘ fᵢ(m) bᵢ₊₁(m + 1) / b₀(0). The same two
recursions, carrying the sum T of some values over the events, give each row's covariance with T.

Arrays are rows × sets, and each step of a loop works on all the sets.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints

# With a midway between the kth and the next η, k has a probability of at least 2⁻ⁿ. Up to here, that is far from zero.
_SAFE_ROWS = 500


@dataclass(frozen=True, eq=False)
class Recursion:
    """For some sets. An η of −∞ is a row that is no event, such as one that pads a short set, and +∞ one that is."""

    events: Ints
    logits: Floats
    p: Floats
    q: Floats
    forward: Floats
    backward: Floats
    """f and b, as rows × m × sets. Each has a last m that is always zero."""

    @classmethod
    def of(cls, eta: Floats, events: Ints) -> "Recursion":
        logits = eta + _shift(eta, events)
        p, q, (rows, sets) = scipy.special.expit(logits), scipy.special.expit(-logits), eta.shape
        forward, backward = np.zeros((2, rows + 1, events.max() + 2, sets))
        forward[0, 0] = backward[rows, events, np.arange(sets)] = 1.0
        for row, last in zip(range(rows), reversed(range(rows)), strict=True):
            forward[row + 1, :-1] = q[row] * forward[row, :-1]
            forward[row + 1, 1:-1] += p[row] * forward[row, :-2]
            backward[last, :-1] = q[last] * backward[last + 1, :-1] + p[last] * backward[last + 1, 1:]
        return cls(events, logits, p, q, forward, backward)

    def log_probability(self, is_event: Floats) -> Floats:
        """In each set, that of these rows being its events."""
        own = scipy.special.log_expit(np.where(is_event > 0, self.logits, -self.logits)).sum(axis=0)
        return np.asarray(own - np.log(self.backward[0, 0]))

    def probabilities(self) -> Floats:
        """That each row is an event."""
        paths = np.einsum("ims,ims->is", self.forward[:-1, :-1], self.backward[1:, 1:])
        return np.asarray(np.minimum(self.p * paths / self.backward[0, 0], 1.0))

    def covariances(self, probabilities: Floats, values: Floats) -> Floats:
        """For a stack of values, that of each row's being an event with their sum over the events."""
        p, q, forward, backward = self.p, self.q, self.forward, self.backward
        # Rows that are settled add only a constant. With the others centred the sum's mean is zero, so nothing cancels.
        is_open = np.isfinite(self.logits)
        shares = probabilities * is_open
        values = is_open * (values - (shares * values).sum(axis=1, keepdims=True) / np.maximum(shares.sum(axis=0), 0.5))
        before, after = np.zeros((2, len(values), *forward.shape[1:]))
        others = np.zeros_like(values)
        for row, last in zip(range(len(p)), reversed(range(len(p))), strict=True):
            others[:, row] += np.einsum("vms,ms->vs", before[:, :-1], backward[row + 1, 1:])
            joined = (before[:, :-2] + values[:, row, None] * forward[row, :-2]) * p[row]
            before *= q[row]
            before[:, 1:-1] += joined
            others[:, last] += np.einsum("vms,ms->vs", after[:, 1:], forward[last, :-1])
            joined = (after[:, 1:] + values[:, last, None] * backward[last + 1, 1:]) * p[last]
            after *= q[last]
            after[:, :-1] += joined
        return np.asarray(others * (p / backward[0, 0]) + probabilities * values)


def around_threshold(values: Floats, events: Ints) -> tuple[Floats, Floats]:
    """In each set, the kth greatest value and the next. Beyond the ends they are infinite."""
    edge = np.full((1, values.shape[1]), np.inf)
    falling = np.vstack([edge, np.sort(values, axis=0)[::-1], -edge])
    return falling[events, np.arange(len(events))], falling[events + 1, np.arange(len(events))]


def _shift(eta: Floats, events: Ints) -> Floats:
    """An a under which about k events are expected."""
    shift = np.nan_to_num(-np.add(*around_threshold(eta, events)) / 2, posinf=0.0, neginf=0.0)
    if len(eta) > _SAFE_ROWS:
        # The expected number is within 1 of k somewhere within log n of there.
        for reach in np.log(len(eta)) / 2 ** np.arange(1, len(eta).bit_length()):
            shift += np.where(scipy.special.expit(eta + shift).sum(axis=0) < events, reach, -reach)
    return np.asarray(shift)
