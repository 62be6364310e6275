"""Two extra categorical features: what a domain's labels had lately been when a record came.

Models thus learn how far recent labels matter under the real label delay, and can pass that on.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.learning.arrays import Doubles, Longs, refill, roomy
from pipeline.learning.compile import brief
from pipeline.learning.layout import Names
from pipeline.learning.models.probabilities import likeliest
from pipeline.learning.pending import Joined
from pipeline.learning.steps import NO_SLOT, Steps
from pipeline.messages.batch import UNLABELLED, category_code
from pipeline.messages.state import State

CONTEXT_COLUMNS = ("(last label)", "(usual label)")
RATE = 0.06
GRADES = 8  # of the usual label's share
LABELS, LAST, SLOTS = range(3)


class History(NamedTuple):
    shares: Doubles  # one row
    counters: Longs
    waiting: Doubles  # by slot: the features of records whose labels have not come


class Context:
    def __init__(self, state: State | None) -> None:
        self.history = History(**state.copy().arrays) if state else _new_history(0, 0)
        self.codes = np.zeros(0)

    def enrich(self, joined: Joined) -> Joined:
        steps = joined.steps
        self.make_room(int(steps.slots.max(initial=0)) + 1, joined.classes)
        columns = joined.columns + CONTEXT_COLUMNS
        values = np.empty((len(steps.labels), len(columns)))
        add_context(self.history, self.codes, steps, values)
        return replace(joined, columns=columns, steps=steps._replace(values=values))

    def state(self) -> State:
        history = self.history
        waiting = history.waiting[: history.counters[SLOTS]]
        return State(arrays=history._replace(waiting=waiting)._asdict())

    def make_room(self, slots: int, classes: Names) -> None:
        history = self.history
        if slots > len(history.waiting) or len(classes) > len(self.codes):
            self.codes = np.array([category_code(name) for name in classes], np.float64)
            empty = _new_history(roomy(slots, len(history.waiting)), len(classes))
            self.history = refill(empty, history._asdict())


def _new_history(slots: int, classes: int) -> History:
    return History(np.zeros((1, classes)), np.zeros(3, np.int64), np.zeros((slots, 2)))


@brief
def add_context(history: History, codes: Doubles, steps: Steps, values: Doubles) -> None:
    shares, counters, waiting = history
    width = steps.values.shape[1]
    for step, label in enumerate(steps.labels):
        slot = steps.slots[step]
        last = usual = np.nan
        if not steps.predicts[step]:
            last, usual = waiting[slot, 0], waiting[slot, 1]
        elif counters[LABELS]:
            commonest = likeliest(shares, 0, len(codes))
            last = codes[counters[LAST]]
            usual = codes[commonest] + min(int(shares[0, commonest] * GRADES), GRADES - 1)
        if steps.predicts[step] and slot != NO_SLOT:
            waiting[slot, 0], waiting[slot, 1] = last, usual
            counters[SLOTS] = max(counters[SLOTS], slot + 1)
        for column in range(width):
            values[step, column] = steps.values[step, column]
        values[step, width], values[step, width + 1] = last, usual
        if label != UNLABELLED:
            counters[LABELS] += 1
            counters[LAST] = label
            rate = max(RATE, 1 / counters[LABELS])
            for other in range(len(codes)):
                shares[0, other] += rate * ((other == label) - shares[0, other])
