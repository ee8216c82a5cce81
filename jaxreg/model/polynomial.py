"""Monomials in scikit-learn's order, and the change of variables between two sets of them."""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxreg.arrays import Array, namespace


def count(n: int, degree: int) -> int:
    """How many monomials of degree 1 to `degree` there are in n variables."""
    return math.comb(n + degree, degree) - 1


@functools.lru_cache(maxsize=16)
def _terms(n: int, degree: int) -> list[tuple[int, ...]]:
    """Each monomial as its factors: x0²·x1 is (0, 0, 1)."""
    choose = itertools.combinations_with_replacement
    return [term for size in range(1, degree + 1) for term in choose(range(n), size)]


@functools.lru_cache(maxsize=16)
def factors(n: int, degree: int) -> np.ndarray:
    """`(degree, terms)`: the variables in each monomial, padded with n, which stands for 1."""
    padded = [term + (n,) * (degree - len(term)) for term in _terms(n, degree)]
    return np.array(padded, np.int32).reshape(-1, degree).T


def names(variables: Sequence[str], degree: int) -> list[str]:
    def name(term: tuple[int, ...]) -> str:
        powers = Counter(term).items()
        return " ".join(variables[j] + (f"^{power}" if power > 1 else "") for j, power in powers)

    return [name(term) for term in _terms(len(variables), degree)]


def expand(X: Array, degree: int) -> Array:
    """The monomials of each row, without the constant."""
    if degree == 1:
        return X
    xp = namespace(X)
    variables = xp.concatenate([X.T, xp.ones((1, len(X)), X.dtype)])
    return functools.reduce(operator.mul, (variables[j] for j in factors(X.shape[1], degree))).T


def substitute(coef: Array, degree: int, offset: Array, stretch: Array) -> Array:
    """From the coefficients of p(u), those of p(offset + stretch·v) in v.

    `coef` is `(..., 1 + terms, k)`, the constant first. Taylor's formula gives p(offset + u) as
    Σ (offset·∇)ⁱ p / i!, which is summed here by Horner's rule.
    """
    xp = namespace(coef, offset, stretch)
    multiples, powers = _derivatives(len(offset), degree)
    pull = (powers.astype(coef.dtype) * offset)[:, :, None]
    highest = 0 * coef[..., len(multiples) :, :]
    moved = coef
    for order in range(degree, 0, -1):
        derivative = (moved[..., multiples, :] * pull).sum(axis=-2)
        moved = coef + xp.concatenate([derivative / order, highest], axis=-2)
    stretched = moved[..., 1:, :] * expand(stretch[None], degree).T
    return xp.concatenate([moved[..., :1, :], stretched], axis=-2)


@functools.lru_cache(maxsize=16)
def _derivatives(n: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """For each monomial q below the top degree and each j: where q·xⱼ is, and its power of xⱼ."""
    position = {term: index for index, term in enumerate([(), *_terms(n, degree)])}
    lower = [term for term in position if len(term) < degree]
    multiples = [[position[tuple(sorted((*term, j)))] for j in range(n)] for term in lower]
    powers = [[term.count(j) + 1 for j in range(n)] for term in lower]
    return np.array(multiples, np.int32), np.array(powers, np.int32)
