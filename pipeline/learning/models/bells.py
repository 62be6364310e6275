"""The Gaussians of naive Bayes: one for each leaf, class and numeric feature."""

import numpy as np

from pipeline.learning.arrays import Floats
from pipeline.learning.compile import borrowed, inlined, kernel
from pipeline.learning.lanes import WIDTH, Lanes, Whole, above, load, log, splat, store, total
from pipeline.learning.models.encoder import CENTRE, INVERSE_SPREAD, SAY, VALUE
from pipeline.learning.models.trees import MEAN, VARIANCE, WEIGHT

# A class's variance in a leaf, as a share of the feature's own, is pulled toward a prior guess.
PRIOR_VARIANCE, PRIOR_WEIGHT, VARIANCE_FLOOR = 0.25, 1.0, 1e-3


@inlined
def _bell(
    moments: Floats, leaf: Whole, label: int, start: int, scales: Floats
) -> tuple[Lanes, Lanes, Lanes]:
    """A mean, a precision in the feature's own spread, and that precision's logarithm.

    Where the leaf has seen no value, the whole domain's stand in.
    """
    weight = load(moments, (leaf, label, WEIGHT, start))
    unseen, scale = 1.0 - above(weight, 0.0), load(scales, (INVERSE_SPREAD, start))
    mean = load(moments, (leaf, label, MEAN, start)) + unseen * load(scales, (CENTRE, start))
    variance = load(moments, (leaf, label, VARIANCE, start)) * scale * scale
    whole, floor = weight + PRIOR_WEIGHT, VARIANCE_FLOOR + unseen * (1 - PRIOR_VARIANCE)
    precision = whole / (weight * variance + (PRIOR_WEIGHT * PRIOR_VARIANCE + floor * whole))
    return mean, precision, log(precision)


@kernel
def settle(moments: Floats, scales: Floats) -> Floats:
    """The bells of a forest that no longer learns, worked out once to stand in for its moments."""
    bells = np.empty_like(moments)
    given, scales, out = borrowed((moments, scales, bells))
    for leaf in range(len(given)):
        for label in range(given.shape[1]):
            for start in range(0, given.shape[3], WIDTH):
                mean, precision, height = _bell(given, leaf, label, start, scales)
                store(out, (leaf, label, 0, start), mean)
                store(out, (leaf, label, 1, start), precision)
                store(out, (leaf, label, 2, start), height)
    return bells


@inlined
def log_likelihood(
    moments: Floats, settled: bool, leaf: Whole, label: int, numeric: Floats
) -> float:
    likelihood = splat(0.0)
    for start in range(0, numeric.shape[1], WIDTH):
        if settled:
            mean = load(moments, (leaf, label, 0, start))
            precision = load(moments, (leaf, label, 1, start))
            height = load(moments, (leaf, label, 2, start))
        else:
            mean, precision, height = _bell(moments, leaf, label, start, numeric)
        gap = (load(numeric, (VALUE, start)) - mean) * load(numeric, (INVERSE_SPREAD, start))
        likelihood += load(numeric, (SAY, start)) * (height - gap * gap * precision)
    return total(likelihood * 0.5)
