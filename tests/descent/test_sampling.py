import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxreg.descent import sampling

KEY = np.zeros(2, np.uint32)


def shuffle(count, epoch):
    return sampling.permute(np.arange(count), count, sampling.fold_in(KEY, epoch))


@given(st.integers(1, 70_000), st.integers(0, 1000))
def test_is_a_permutation(count, epoch):
    assert np.array_equal(np.sort(shuffle(count, epoch)), np.arange(count))


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 16, 17, 1025])
def test_is_the_same_in_numpy_and_both_modes(count):
    for x64 in (False, True):
        with jax.enable_x64(x64):
            traced = jax.jit(sampling.permute)(np.arange(count), count, sampling.fold_in(KEY, 3))
        assert np.array_equal(traced, shuffle(count, 3))


@pytest.mark.parametrize("count", [1000, 4096, 50_000])
def test_mixes_sorted_rows_as_a_true_shuffle_does(count):
    """The variance of the means of batches, against the formula for draws without replacement."""
    target, size = np.arange(count) / count, 8
    means = np.concatenate([target[shuffle(count, e)].reshape(-1, size).mean(1) for e in range(40)])
    expected = target.var() / size * (count - size) / (count - 1)
    assert means.var() == pytest.approx(expected, rel=4 * (2 / len(means)) ** 0.5)
    assert abs(np.corrcoef(means[1:], means[:-1])[0, 1]) < 0.01 + 4 / len(means) ** 0.5


@pytest.mark.parametrize("count", [3, 5, 12])
def test_every_row_is_as_likely_in_every_place(count):
    table = sum(np.eye(count)[shuffle(count, epoch)] for epoch in range(1200))
    assert stats.chisquare(table[0]).pvalue > 1e-3
    assert stats.chisquare(table[:, -1]).pvalue > 1e-3


def test_replacement_misses_a_share_of_one_over_e():
    drawn = sampling.rows_at(np.arange(50_000), 50_000, KEY, "replace")
    assert len(set(drawn)) / 50_000 == pytest.approx(1 - np.exp(-1), abs=0.01)
