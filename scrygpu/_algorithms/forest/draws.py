"""A tree's random draws. Each is a function of its node's key, in 32-bit integer arithmetic.

So they depend neither on the device nor on the order in which nodes grow. These are the
definitions, which the compiled loops and the shaders repeat.
"""

import math

MASK, GOLDEN = 0xFFFFFFFF, 0x9E3779B9
ROUNDS = 4

# A node's streams. 0 and 1 are its children's keys.
ROTATION, THRESHOLD, MISSING_SIDE, FIRST_ROUND = 2, 3, 4, 5


def mix(x: int) -> int:
    """Scramble a word, by MurmurHash3's finaliser."""
    x = (x ^ x >> 16) * 0x85EBCA6B & MASK
    x = (x ^ x >> 13) * 0xC2B2AE35 & MASK
    return x ^ x >> 16


def draw(key: int, stream: int) -> int:
    return mix(key + (stream + 1) * GOLDEN & MASK)


def root_key(seed: int) -> int:
    return mix(seed & MASK)


def child_key(key: int, is_right: bool) -> int:
    return draw(key, int(is_right))


def feature_at(key: int, position: int, features: int) -> int:
    """Return the feature that a node draws at this position, by a keyed permutation.

    Rounds of multiply, add and xorshift permute the numbers below a power of two, and are repeated
    until they give a feature (cycle walking). A rotation then makes every feature equally likely.
    """
    bits = max(4, (features - 1).bit_length())
    x = position
    while True:
        for index in range(ROUNDS):
            word = draw(key, FIRST_ROUND + index)
            x = (x * (word | 1) + (word >> 16)) & ((1 << bits) - 1)
            x ^= x >> (bits // 2)
        if x < features:
            return (x + draw(key, ROTATION) % features) % features


def random_threshold(key: int, feature: int, low: float, high: float) -> float:
    """Draw a threshold in [low, high), from a node's least and greatest float32 values.

    It is a multiple of a power of two, chosen so that the larger magnitude has 30 bits. A value
    goes left if its ceiling in those units is at most the drawn integer, which needs no float64.
    """
    exponent = math.frexp(max(abs(low), abs(high), 2.0**-126))[1] - 30
    first, last = (math.ceil(math.ldexp(x, -exponent)) for x in (low, high))
    return math.ldexp(
        first + ((last - first) * draw(draw(key, THRESHOLD), feature) >> 32), exponent
    )


def missing_goes_left(key: int, feature: int) -> bool:
    """Draw the side of a random split's missing values."""
    return draw(draw(key, MISSING_SIDE), feature) >> 31 == 1
