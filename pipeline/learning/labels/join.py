"""The kernel that turns records and late labels into steps.

With implied labels, every label waits until its record is old enough for silence to count. Were
chargebacks learned on arrival, the newest weeks would seem to hold nothing but fraud.
"""

from typing import NamedTuple

import numpy as np

from pipeline.learning.arrays import Doubles, Flags, Ints, Longs, Words
from pipeline.learning.compile import borrowed, brief, inlined, subkernel
from pipeline.learning.labels.queue import COUNT, Queue, append, find, newer, oldest, remove
from pipeline.learning.randomness import uniform
from pipeline.learning.steps import NO_SLOT, Steps
from pipeline.messages.batch import UNLABELLED

STEPS, ORPHANS, EXPIRED, SAMPLED_AWAY = range(4)  # cells of `counts`
CLOCK_SPAN = 5


class Messages(NamedTuple):
    keys: Words
    is_record: Flags
    labels: Ints
    numbers: Longs
    times: Longs
    values: Doubles


class Policy(NamedTuple):
    limit: int
    implied: int  # UNLABELLED where silence means nothing
    wait: int


class Ripening(NamedTuple):
    recent_times: Longs  # of the last records; their median is a clock that no stray time can move
    seen: Longs
    halvings: Longs  # a new record is kept with probability 2 ** -halvings
    random: Words


@brief
def join(
    waiting: Queue,
    early: Queue,
    ripening: Ripening,
    policy: Policy,
    messages: Messages,
    steps: Steps,
    counts: Longs,
) -> None:
    waiting, early, ripening = borrowed((waiting, early, ripening))
    messages, steps, counts = borrowed((messages, steps, counts))
    implying = policy.implied != UNLABELLED
    for message in range(len(messages.keys)):
        key, label = messages.keys[message], messages.labels[message]
        if not messages.is_record[message]:
            slot = find(waiting, key)
            if slot and waiting.labels[slot] == UNLABELLED:
                waiting.labels[slot] = label
                if not implying:
                    _release(waiting, slot, messages, message, steps, counts)
            else:
                counts[ORPHANS] += 1
                if not slot:
                    _keep_early(early, policy.limit, key, label)
            continue

        if implying:
            now = _tick(ripening, messages.times[message])
            while oldest(waiting) and _front_time(waiting) + policy.wait <= now:
                slot = oldest(waiting)
                if waiting.labels[slot] == UNLABELLED:
                    waiting.labels[slot] = policy.implied
                _release(waiting, slot, messages, message, steps, counts)

        overtaker = find(early, key)
        if overtaker:
            label = early.labels[overtaker] if label == UNLABELLED else label
            remove(early, overtaker)
        step = _add_step(messages, message, steps, counts)
        _copy_row(messages.values, message, steps.values, step)
        steps.predicts[step], steps.weights[step], steps.slots[step] = True, 1, NO_SLOT
        steps.labels[step] = UNLABELLED if implying else label
        if implying or label == UNLABELLED:
            weight = _make_room(waiting, ripening, policy, key, label, counts)
            if weight:
                slot = append(waiting, key)
                _copy_row(messages.values, message, waiting.values, slot)
                waiting.labels[slot], waiting.weights[slot] = label, weight
                waiting.times[slot] = messages.times[message]
                steps.slots[step] = slot


@inlined
def _copy_row(source: Doubles, source_row: int, target: Doubles, target_row: int) -> None:
    for column in range(source.shape[1]):
        target[target_row, column] = source[source_row, column]


@inlined
def _add_step(messages: Messages, message: int, steps: Steps, counts: Longs) -> int:
    step: int = counts[STEPS]
    counts[STEPS] += 1
    steps.numbers[step], steps.times[step] = messages.numbers[message], messages.times[message]
    return step


@subkernel
def _release(
    waiting: Queue, slot: int, messages: Messages, message: int, steps: Steps, counts: Longs
) -> None:
    step = _add_step(messages, message, steps, counts)
    _copy_row(waiting.values, slot, steps.values, step)
    steps.predicts[step], steps.slots[step] = False, slot
    steps.labels[step], steps.weights[step] = waiting.labels[slot], waiting.weights[slot]
    remove(waiting, slot)


@subkernel
def _keep_early(early: Queue, limit: int, key: np.uint64, label: int) -> None:
    """Its record may still come: two topics keep no order between them."""
    if not find(early, key):
        while early.sizes[COUNT] >= limit:
            remove(early, oldest(early))
        early.labels[append(early, key)] = label


@subkernel
def _make_room(
    waiting: Queue, ripening: Ripening, policy: Policy, key: np.uint64, label: int, counts: Longs
) -> float:
    """The weight with which a record may wait, or zero if it is sampled away."""
    namesake = find(waiting, key)
    if namesake:
        remove(waiting, namesake)
        counts[EXPIRED] += 1
    if policy.implied == UNLABELLED:
        while waiting.sizes[COUNT] >= policy.limit:
            remove(waiting, oldest(waiting))
            counts[EXPIRED] += 1
        return 1.0
    if ripening.halvings[0] and waiting.sizes[COUNT] < policy.limit // 4:
        ripening.halvings[0] -= 1
    while waiting.sizes[COUNT] >= policy.limit:
        ripening.halvings[0] += 1
        counts[SAMPLED_AWAY] += _thin(waiting, ripening, policy)
    weight = float(1 << ripening.halvings[0]) if label in (UNLABELLED, policy.implied) else 1.0
    if uniform(ripening.random) * weight < 1:
        return weight
    counts[SAMPLED_AWAY] += 1
    return 0.0


@subkernel
def _thin(waiting: Queue, ripening: Ripening, policy: Policy) -> int:
    """Keep each light record by a lottery that leaves its expected weight as it was."""
    heavy = float(1 << ripening.halvings[0])
    precious = 0
    dropped = 0
    slot = oldest(waiting)
    while slot:
        following = newer(waiting, slot)
        told = waiting.labels[slot] != UNLABELLED and waiting.labels[slot] != policy.implied
        if told and precious < policy.limit // 4:  # rare labels are worth more than their room
            precious += 1
        elif uniform(ripening.random) * heavy < waiting.weights[slot]:
            waiting.weights[slot] = max(heavy, waiting.weights[slot])
        else:
            remove(waiting, slot)
            dropped += 1
        slot = following
    return dropped


@inlined
def _median(a: int, b: int, c: int, d: int, e: int) -> int:
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))


@subkernel
def _tick(ripening: Ripening, time: int) -> int:
    recent = ripening.recent_times
    recent[ripening.seen[0] % CLOCK_SPAN] = time
    ripening.seen[0] += 1
    if ripening.seen[0] < CLOCK_SPAN:
        return -(2**62)
    return _median(recent[0], recent[1], recent[2], recent[3], recent[4])


@subkernel
def _front_time(waiting: Queue) -> int:
    """A median too, so that one stray time neither blocks the queue nor ripens too soon."""
    first = oldest(waiting)
    if waiting.sizes[COUNT] < CLOCK_SPAN:
        return int(waiting.times[first])
    second = newer(waiting, first)
    third = newer(waiting, second)
    fourth = newer(waiting, third)
    times = waiting.times
    return _median(
        times[first], times[second], times[third], times[fourth], times[newer(waiting, fourth)]
    )
