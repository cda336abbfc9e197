"""The distribution behind adjust="mvt", against integrals that share no code with it."""

from itertools import combinations

import numpy as np
import pytest
from scipy import integrate, special, stats

from glmlite.effects.largest_t import _LATTICES, LargestT


def with_one_factor(loadings):
    correlation = np.outer(loadings, loadings)
    np.fill_diagonal(correlation, 1.0)
    return correlation


def one_factor_tail(bound, loadings, df):
    """Given the factor and the scale, the statistics are independent."""
    factor, step = np.linspace(-25, 25, 4001, retstep=True)
    centres, spreads = np.outer(factor, loadings), np.sqrt(1 - loadings**2)

    def normal(bound):
        outside = special.ndtr((centres - bound) / spreads) + special.ndtr((-centres - bound) / spreads)
        return stats.norm.pdf(factor) @ -np.expm1(np.log1p(-outside.clip(0, 1 - 1e-16)).sum(axis=1)) * step

    if np.isinf(df):
        return normal(bound)
    scale = stats.chi(df, scale=df**-0.5)
    return integrate.quad(lambda s: normal(bound * s) * scale.pdf(s), 0, 6, epsabs=0, points=[0.1, 0.5, 1])[0]


@pytest.mark.parametrize("df", [np.inf, 5])
@pytest.mark.parametrize("count", [2, 3, 4, 7, 12])
def test_comparisons_with_a_control_keep_their_digits_far_into_the_tail(count, df):
    rng = np.random.default_rng(count)
    loadings = rng.uniform(0.2, 0.95, count) * rng.choice([-1, 1], count)
    largest = LargestT.of(with_one_factor(loadings), df)
    for bound in (0.5, 2.5, 12.0):
        assert largest.sf(bound) == pytest.approx(one_factor_tail(bound, loadings, df), rel=2e-6, abs=0)


@pytest.mark.parametrize("df", [np.inf, 9])
@pytest.mark.parametrize(("means", "tolerance"), [(3, 1e-6), (4, 2e-5), (7, 1e-3)])
def test_all_pairs_of_independent_means_give_the_studentised_range(means, tolerance, df):
    pairs = np.array([first - second for first, second in combinations(np.eye(means), 2)])
    largest, ranges = LargestT.of(pairs @ pairs.T / 2, df), stats.studentized_range(means, df)
    assert largest.sf(2.7) == pytest.approx(ranges.sf(2.7 * np.sqrt(2)), rel=tolerance)
    assert ranges.sf(largest.isf(0.05) * np.sqrt(2)) == pytest.approx(0.05, rel=tolerance)


def test_independent_blocks_multiply():
    first, second = np.array([0.9, -0.6, 0.7]), np.array([0.8, 0.95, 0.3])
    correlation = np.zeros((6, 6))
    correlation[::2, ::2], correlation[1::2, 1::2] = with_one_factor(first), with_one_factor(second)
    inside = np.prod([1 - one_factor_tail(2.2, own, np.inf) for own in (first, second)])
    assert LargestT.of(correlation, np.inf).sf(2.2) == pytest.approx(1 - inside, rel=1e-5)


@pytest.mark.parametrize("df", [np.inf, 1, 2.5, 1e6])
def test_any_bound_lies_between_one_test_and_bonferroni(df):
    root = np.random.default_rng(1).normal(size=(5, 3))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    largest = LargestT.of(root @ root.T, df)
    for bound in (0.0, 1e-9, 1.0, 8.0, 30.0, 36.0, 1e3, 1e40, 1e200, np.inf):
        one = 2 * stats.t.sf(bound, df)
        assert one * (1 - 1e-12) <= largest.sf(bound) <= min(5 * one * (1 + 1e-12), 1)


def test_copies_of_one_statistic_are_one_test():
    largest = LargestT.of(np.outer([1, -1, 1, 1], [1, -1, 1, 1]).astype(float), 10)
    assert largest.sf(2.0) == pytest.approx(2 * stats.t.sf(2.0, 10))
    assert largest.isf(0.05) == pytest.approx(stats.t.isf(0.025, 10))


def test_each_lattice_has_a_primitive_root():
    for size, root in _LATTICES.items():
        assert len({pow(root, power, size) for power in range(size - 1)}) == size - 1
