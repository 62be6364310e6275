"""Small kernels on one row of a table of class scores."""

import math
from typing import Any

from numpy.typing import NDArray

from pipeline.learning.arrays import Floats
from pipeline.learning.compile import inlined
from pipeline.learning.lanes import WIDTH, exp, load, store

_ODDS_RANGE = 16.0


@inlined
def odds_place(probability: float) -> float:
    """From 0 to just under 1, as its log-odds go from -16 to 16."""
    odds = math.log(max(probability, 1e-9) / max(1 - probability, 1e-9))
    return min(max((odds / _ODDS_RANGE + 1) / 2, 0.0), 1 - 1e-9)


@inlined
def likeliest(table: NDArray[Any], row: int, classes: int) -> int:
    """A tie goes to the first class."""
    best = 0
    for label in range(1, classes):
        if table[row, label] > table[row, best]:
            best = label
    return best


@inlined
def normalise(table: NDArray[Any], row: int, classes: int) -> None:
    """Scale the row to sum to 1; if it is all zero, it stays so."""
    whole = table[row, 0]
    for label in range(1, classes):
        whole += table[row, label]
    if whole > 0:
        for label in range(classes):
            table[row, label] /= whole


@inlined
def softmax(table: Floats, row: int, classes: int) -> None:
    """The row is padded to whole lanes; afterwards the padding holds nothing of use."""
    top = table[row, likeliest(table, row, classes)]
    for start in range(0, classes, WIDTH):
        store(table, (row, start), exp(load(table, (row, start)) - top))
    normalise(table, row, classes)
