"""Random numbers whose whole state is one word, so that a checkpoint can hold it."""

import numpy as np
from xxhash import xxh3_64_intdigest

from pipeline.learning.arrays import Doubles, Words
from pipeline.learning.compile import brief, inlined


def new_random(seed: int, purpose: str) -> Words:
    return np.array([xxh3_64_intdigest(purpose.encode(), seed)], np.uint64)


@inlined
def uniform(random: Words) -> float:
    """SplitMix64, scaled to [0, 1)."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    z = random[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inlined
def poisson(random: Words, mean: float, none: float) -> float:
    """`none` is exp(-mean), which a caller can keep for many draws."""
    if mean > 100:  # exp(-mean) would underflow, and the draw is within a tenth of the mean
        return mean
    left = uniform(random)
    term = none
    count = 0.0
    while left > term > 0:
        left -= term
        count += 1
        term *= mean / count
    return count


@brief
def uniforms(random: Words, count: int) -> Doubles:
    draws = np.empty(count)
    for index in range(count):
        draws[index] = uniform(random)
    return draws
