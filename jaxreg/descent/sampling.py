"""Which row comes when, as a pure function of a key and a position.

Sorting random numbers takes longer than an epoch of descent. A keyed bijection of the row number
takes almost nothing, needs no memory, and is the same in NumPy and in either of JAX's modes.
"""

import numpy as np

from jaxreg import loop
from jaxreg.arrays import Array, namespace

SAMPLINGS = ("shuffle", "replace", "ordered")
ROUNDS = 4
# What a key is folded with for its uses other than epochs.
FOR_SPLIT, FOR_START = 2**32 - 1, 2**32 - 2


def rows_at(positions: Array, count: Array, key: Array, sampling: str) -> Array:
    """The rows at these positions, all below `count`, of the epoch that has this key."""
    if sampling == "ordered":
        return positions
    if sampling == "shuffle":
        return permute(positions, count, key)
    return (_hash(_words(positions), key) % _words(count)).astype(np.int32)


def fold_in(key: Array, number: Array) -> Array:
    """Another key of two words."""
    first = _hash(_words(number)[None], key)
    return _hash(np.arange(2, dtype=np.uint32) + first, key[::-1])


def uniform(key: Array, size: int) -> Array:
    """Draws between −1 and 1."""
    return (_hash(np.arange(size, dtype=np.uint32), key) >> 8).astype(np.float32) / 2**23 - 1


def permute(positions: Array, count: Array, key: Array) -> Array:
    """A random permutation of 0 … count − 1, at these positions.

    It is a Feistel network: a number is two digits, and each in turn is advanced by a hash of
    the other, which can be undone. A result that is not below `count` goes through again.
    """
    xp, count = namespace(positions, count, key), _words(count)
    bits = (count > 4 ** np.arange(16, dtype=np.uint32)).sum(dtype=np.uint32)
    mask = (np.uint32(1) << bits) - 1
    radix = (count + mask) >> bits
    keys = _hash(np.arange(2 * ROUNDS, dtype=np.uint32), key)

    def scramble(numbers: Array) -> Array:
        high, low = numbers >> bits, numbers & mask
        for turn in range(ROUNDS):
            high = high + ((_mix(low ^ keys[2 * turn]) >> 16) * radix >> 16)
            high = xp.minimum(high, high - radix)  # modulo the radix, as the words wrap round
            low = (low + _mix(high ^ keys[2 * turn + 1])) & mask
        return high << bits | low

    def walk(state: tuple[Array, Array]) -> tuple[Array, Array]:
        numbers = xp.where(state[1], scramble(state[0]), state[0])
        return numbers, numbers >= count

    start = (_words(positions), xp.ones(positions.shape, bool))
    return loop.repeat(walk, start, lambda state: state[1].any())[0].astype(np.int32)


def _hash(words: Array, key: Array) -> Array:
    return _mix(_mix(words + key[0] + np.uint32(0x9E3779B9)) ^ key[1])


def _mix(words: Array) -> Array:
    """A bijection in which each bit affects all others. The multipliers are MurmurHash3's."""
    for multiplier, shift in ((0x85EBCA6B, 16), (0xC2B2AE35, 13)):
        words = (words ^ words >> shift) * np.uint32(multiplier)
    return words ^ words >> 16


def _words(numbers: Array) -> Array:
    return namespace(numbers).asarray(numbers).astype(np.uint32)
