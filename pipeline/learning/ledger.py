"""Keeps what was said about a record until its label comes."""

from typing import NamedTuple

import numpy as np

from pipeline.learning.alerting import SCORE_BINS, Alerting, decide, new_alerting, presume_rare
from pipeline.learning.arrays import Doubles, Floats, Ints, Longs, floats, ints, refill, roomy
from pipeline.learning.compile import brief, inlined
from pipeline.learning.layout import Names
from pipeline.learning.mixing import Vote
from pipeline.learning.steps import NO_SLOT, Steps
from pipeline.messages.batch import UNLABELLED
from pipeline.messages.predictions import MAJORITY, MODEL, NO_CHANGE, PREDICTORS, Outcomes
from pipeline.messages.state import State
from pipeline.settings.learner import Labels

# Columns of `facts`, after each predictor's decision. A COUNT of zero marks a record never seen.
# Checkpoints have a place for its TIME, which nothing reads.
TIME, COUNT, LABEL = range(len(PREDICTORS), len(PREDICTORS) + 3)
RECORDS, LABELS, LAST_LABEL = range(3)  # cells of `counters`


class Book(NamedTuple):
    facts: Longs  # by slot
    probabilities: Floats  # slot, MODEL or ALONE, class
    class_weights: Doubles
    counters: Longs
    recent_scores: Doubles  # MODEL or ALONE, bin


class Ledger:
    def __init__(self, settings: Labels, state: State | None) -> None:
        self._settings = settings
        self._book = _new_book(0, 0)
        if state:
            self._book = Book(**state.copy().arrays)
        self._slots = len(self._book.facts)

    def settle(
        self, steps: Steps, labels: Ints, classes: Names, vote: Vote
    ) -> tuple[Ints, Outcomes]:
        """The decision for each step that predicts, and the outcome of each label."""
        self._make_room(int(steps.slots.max()) + 1, len(classes))
        size = len(labels)
        decisions, weights = ints(size), floats(size)
        facts = np.empty((size, LABEL + 1), np.int64)
        said = floats(size, 2, len(classes))
        outputs = decisions, facts, said, weights
        alerting = new_alerting(self._settings, classes)
        count = _settle(
            self._book, alerting, steps, labels, vote.probabilities, vote.alone, *outputs
        )
        return decisions, Outcomes(
            labels=facts[:count, LABEL].astype(np.int32),
            weights=weights[:count],
            record_counts=facts[:count, COUNT] - 1,
            predicted=facts[:count, :TIME].astype(np.int32),
            probabilities=said[:count],
        )

    def state(self) -> State:
        book, used = self._book, slice(self._slots)
        trimmed = book._replace(facts=book.facts[used], probabilities=book.probabilities[used])
        return State(arrays=trimmed._asdict())

    def _make_room(self, slots: int, classes: int) -> None:
        self._slots = max(self._slots, slots)
        book = self._book
        if slots > len(book.facts) or classes > len(book.class_weights):
            self._book = refill(_new_book(roomy(slots, len(book.facts)), classes), book._asdict())


def _new_book(slots: int, classes: int) -> Book:
    return Book(
        np.zeros((slots, COUNT + 1), np.int64),
        floats(slots, 2, classes),
        np.zeros(classes),
        np.zeros(3, np.int64),
        np.zeros((2, SCORE_BINS)),
    )


@brief
def _settle(
    book: Book,
    alerting: Alerting,
    steps: Steps,
    labels: Ints,
    model: Doubles,
    alone: Doubles,
    decisions: Ints,
    facts: Longs,
    said: Floats,
    weights: Floats,
) -> int:
    """Row `done` of the outputs holds each record's entry, and is kept if the step has a label."""
    classes = model.shape[1]
    done = 0
    for step in range(len(labels)):
        slot, label = steps.slots[step], labels[step]
        if steps.predicts[step]:
            book.counters[RECORDS] += 1
            for whose, probabilities in enumerate((model, alone)):
                if not book.counters[LABELS]:
                    presume_rare(probabilities, step, alerting.positive)
                facts[done, whose] = decide(
                    probabilities, step, alerting, book.recent_scores, whose
                )
                for other in range(classes):
                    said[done, whose, other] = probabilities[step, other]
            decisions[step] = facts[done, MODEL]
            facts[done, MAJORITY] = 0
            for other in range(classes):
                if book.class_weights[other] > book.class_weights[facts[done, MAJORITY]]:
                    facts[done, MAJORITY] = other
            facts[done, NO_CHANGE] = book.counters[LAST_LABEL]
            facts[done, TIME], facts[done, COUNT] = steps.times[step], book.counters[RECORDS]
            if slot != NO_SLOT:
                _copy_entry(facts, said, done, book.facts, book.probabilities, slot)
        else:
            _copy_entry(book.facts, book.probabilities, slot, facts, said, done)
        if label != UNLABELLED:
            book.class_weights[label] += steps.weights[step]
            book.counters[LABELS] += 1
            book.counters[LAST_LABEL] = label
            facts[done, LABEL], weights[done] = label, steps.weights[step]
            done += facts[done, COUNT] > 0
    return done


@inlined
def _copy_entry(
    facts: Longs, said: Floats, row: int, to_facts: Longs, to_said: Floats, to_row: int
) -> None:
    for column in range(COUNT + 1):
        to_facts[to_row, column] = facts[row, column]
    for whose in range(2):
        for label in range(said.shape[2]):
            to_said[to_row, whose, label] = said[row, whose, label]
