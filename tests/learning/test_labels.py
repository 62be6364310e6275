"""Joining late and implied labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.learning.pending import PendingLabels
from pipeline.messages.batch import UNLABELLED
from pipeline.settings.learner import Labels
from tests.learning.streams import Message, batches_of, config_of, run

SECOND = 1 / 86_400


def record(id_, label=None, time=None):
    return Message("target", str(id_), {"x": float(id_)}, label, time)


def late(id_, label):
    return Message("target", str(id_), None, label)


def joined(messages, **labels):
    config = config_of([record(0)])
    pending = PendingLabels(config.schema_of("target"), Labels(**labels), seed=0)
    return pending.join(*batches_of(messages, config))


def labelled(result):
    return result.select(result.steps.labels != UNLABELLED)


def learned(result):
    examples = labelled(result)
    names = [examples.classes[label] for label in examples.labels]
    return list(zip(examples.values[:, 0].astype(int).tolist(), names, strict=True))


def test_labels_out_of_order_repeated_or_unknown_are_learned_once():
    result = joined([record(1), record(2), late(2, "b"), late(1, "a"), late(2, "a"), late(9, "a")])
    assert learned(result) == [(2, "b"), (1, "a")]
    assert (result.orphans, result.expired) == (2, 0)


def test_a_label_that_overtakes_its_record_counts():
    assert learned(joined([late(1, "b"), record(1)])) == [(1, "b")]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(0, 40), st.sampled_from("ab")),
        min_size=1,
        max_size=300,
    )
)
def test_the_join_agrees_with_two_dictionaries(events):
    waiting, early, expected, expired = {}, {}, [], 0
    for is_record, id_, label in events:
        if is_record and id_ in early:
            expected.append((id_, early.pop(id_)))
        elif is_record:
            expired += waiting.pop(id_, False)
            if len(waiting) == 16:
                expired += waiting.pop(next(iter(waiting)))
            waiting[id_] = True
        elif waiting.pop(id_, False):
            expected.append((id_, label))
        elif id_ not in early:
            if len(early) == 16:
                del early[next(iter(early))]
            early[id_] = label
    messages = [record(id_) if is_record else late(id_, label) for is_record, id_, label in events]
    result = joined(messages, pending_limit=16)
    assert (learned(result), result.expired) == (expected, expired)


def test_an_early_positive_waits_for_the_silent_records_of_its_age():
    messages = [record(0), record(1), late(1, "b"), *map(record, range(2, 40))]
    result = joined(messages, implied="a", implied_after_days=20 * SECOND)
    assert learned(result)[:3] == [(0, "a"), (1, "b"), (2, "a")]
    assert labelled(result).numbers[0] >= 20


@pytest.mark.parametrize("stray", [10**9, -(10**9)])
def test_a_stray_time_neither_ripens_labels_nor_stalls_them(stray):
    messages = [record(n, time=stray if n == 10 else n) for n in range(100)]
    examples = labelled(joined(messages, implied="a", implied_after_days=30 * SECOND))
    waits = examples.numbers - examples.values[:, 0]
    assert len(examples) > 60
    assert 29 <= waits.min() <= waits.max() <= 36


def test_sampling_an_overflowing_queue_keeps_the_class_shares():
    fraud = np.random.default_rng(0).random(60_000) < 0.02
    messages = []
    for index in range(len(fraud)):
        messages.append(record(index, time=index))
        if index >= 50 and fraud[index - 50]:
            messages.append(late(index - 50, "b"))
    result = joined(messages, implied="a", implied_after_days=5000 * SECOND, pending_limit=1000)
    examples = labelled(result)
    assert result.sampled_away > 40_000
    assert examples.weights.sum() == pytest.approx(55_000, rel=0.05)
    assert np.average(examples.labels, weights=examples.weights) == pytest.approx(0.02, rel=0.25)


def rare_stream(count=30_000):
    random = np.random.default_rng(0)
    positives = random.random(count) < 0.005
    rows = zip(random.normal(2.5 * positives), random.normal(size=count), positives, strict=True)
    return [
        Message("target", str(n), {"x": x, "y": y}, "b" if positive else "a")
        for n, (x, y, positive) in enumerate(rows)
    ]


def test_an_alert_rate_is_kept_and_catches_a_rare_class():
    messages = rare_stream()
    outcome = run(messages, labels=Labels(positive="b", alert_rate=0.03))
    alerts = np.array([decision == "b" for decision in outcome.decisions.values()])[10_000:]
    positives = np.array([message.label == "b" for message in messages])[10_000:]
    assert alerts.mean() == pytest.approx(0.03, rel=0.2)
    assert alerts[positives].mean() > 0.6  # the best possible is 0.72


def test_a_threshold_decides_for_the_positive_class():
    outcome = run(rare_stream(5000), labels=Labels(positive="b", threshold=0.02))
    alerts = [decision == "b" for decision in outcome.decisions.values()]
    assert alerts == [said["b"] >= 0.02 for said in outcome.said.values()]
    assert 0 < sum(alerts) < 2500


def test_nothing_is_alerted_merely_because_no_label_has_come():
    messages = [record(n) for n in range(50)]
    for labels in Labels(positive="a"), Labels(positive="a", threshold=0.02):
        assert set(run(messages, labels=labels).decisions.values()) == {"b"}
