"""Joins one domain's late and implied labels to their records."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pipeline.learning.arrays import Flags, refill
from pipeline.learning.labels import join
from pipeline.learning.labels.queue import COUNT, new_queue, queue_arrays, with_room
from pipeline.learning.layout import Names, rearranged, relabelled, union, with_used
from pipeline.learning.randomness import new_random
from pipeline.learning.steps import Steps
from pipeline.messages.batch import UNLABELLED, Batch, Examples
from pipeline.messages.state import State
from pipeline.settings.learner import Labels
from pipeline.settings.schema import Schema

MAX_PENDING_BYTES = 2**30
VOTE_BYTES = 88  # what a coordinator keeps about a waiting record, for each class
MICROSECONDS_A_DAY = 86_400 * 10**6


@dataclass(frozen=True, slots=True)
class Joined:
    domain: str
    run: str
    columns: Names
    classes: Names
    steps: Steps
    orphans: int  # labels that found no record waiting
    expired: int  # records that gave way before their label came
    sampled_away: int  # records that others stand for, with more weight

    def select(self, chosen: Flags) -> Examples:
        steps = self.steps
        return Examples(
            self.domain,
            self.run,
            steps.numbers[chosen],
            steps.labels[chosen],
            self.classes,
            steps.weights[chosen],
            self.columns,
            steps.values[chosen],
        )


def first_classes(schema: Schema, labels: Labels) -> Names:
    named = {name for name in (labels.implied, labels.positive) if name is not None}
    return tuple(sorted({*schema.classes, *named}))


class PendingLabels:
    def __init__(self, schema: Schema, labels: Labels, seed: int, state: State | None = None):
        self.columns = tuple(schema.columns())
        known = tuple(state.facts["classes"]) if state else ()
        self.classes = union(known, first_classes(schema, labels))
        record_bytes = 8 * len(self.columns) + VOTE_BYTES * max(len(schema.classes), 1)
        self._policy = join.Policy(
            min(labels.pending_limit, MAX_PENDING_BYTES // record_bytes),
            UNLABELLED if labels.implied is None else self.classes.index(labels.implied),
            round((labels.implied_after_days or 0) * MICROSECONDS_A_DAY),
        )
        times, seen, halvings = (np.zeros(size, np.int64) for size in (join.CLOCK_SPAN, 1, 1))
        self._ripening = join.Ripening(times, seen, halvings, new_random(seed, "pending"))
        self._waiting = new_queue(0, len(self.columns), {})
        self._early = new_queue(0, 0, {})
        if state:
            self._restore(state)

    def __len__(self) -> int:
        return int(self._waiting.sizes[COUNT])

    def join(self, batch: Batch) -> Joined:
        size, limit = len(batch), self._policy.limit
        records = int(np.count_nonzero(batch.is_record))
        self._waiting = with_room(self._waiting, records, limit)
        self._early = with_room(self._early, size - records, limit)
        keys = np.fromiter(map(xxh3_64_intdigest, map(str.encode, batch.ids)), np.uint64, size)
        self.classes = with_used(self.classes, batch.labels, batch.classes)
        labels = relabelled(batch.labels, batch.classes, self.classes)
        given: tuple[Any, ...] = batch.is_record, labels, batch.numbers, batch.times, batch.values
        # A read-only or strided array would make numba compile the kernel again.
        messages = join.Messages(keys, *(np.require(array, None, ("C", "W")) for array in given))
        may_ripen = 0 if self._policy.implied == UNLABELLED else len(self) + records
        steps = self._blank_steps(size + may_ripen)
        counts = np.zeros(4, np.int64)
        join.join(self._waiting, self._early, self._ripening, self._policy, messages, steps, counts)
        taken, *losses = counts.tolist()
        return Joined(
            batch.domain, batch.run, self.columns, self.classes, steps.cut(0, taken), *losses
        )

    def state(self) -> State:
        parts = {
            "waiting": State(arrays=queue_arrays(self._waiting)),
            "early": State(arrays=queue_arrays(self._early)),
        }
        facts = {"classes": self.classes, "columns": self.columns}
        return State(facts, self._ripening._asdict(), parts)

    def _restore(self, state: State) -> None:
        refill(self._ripening, state.arrays)
        waiting, early = state.parts["waiting"].arrays, state.parts["early"].arrays
        values = rearranged(waiting["values"], tuple(state.facts["columns"]), self.columns)
        self._waiting = new_queue(len(values) - 1, len(self.columns), waiting | {"values": values})
        self._early = new_queue(len(early["keys"]) - 1, 0, early)

    def _blank_steps(self, size: int) -> Steps:
        return Steps(
            np.empty((size, len(self.columns))),
            np.empty(size, np.bool_),
            np.empty(size, np.int32),
            np.empty(size, np.float32),
            np.empty(size, np.int32),
            np.empty(size, np.int64),
            np.empty(size, np.int64),
        )
