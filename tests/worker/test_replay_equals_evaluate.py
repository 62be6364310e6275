"""Through real workers on the real broker."""

import time
from pathlib import Path

import pytest

from benchmarks.samples import differences, evaluated, file_config, sample_config, write_sample
from pipeline.streaming.marks import MARK_HEADERS, Mark, number_headers
from pipeline.streaming.worker.inbox import FULL_SIZE, MESSAGE_OVERHEAD

FLIGHTS = Path(__file__).parents[3] / "shared/data/fleet/flights-2.csv.gz"


@pytest.mark.parametrize(
    ("method", "workers", "chunk"),
    [
        ("melanie-bagging", 1, 4000),
        ("melanie-boosting", 2, 170),
        ("auto", 1, 170),
        ("auto", 2, 900),
    ],
)
def test_on_domain_topics_and_the_fleet(deploy, tmp_path, method, workers, chunk):
    path = write_sample(tmp_path / "sample.csv", "abcdefg", 6_000)
    rig = deploy(sample_config("abc", method, targets=("a", "b")))
    expected = evaluated(path, rig.config)
    assert {prediction["target"] for prediction in expected} == set("abdefg")
    rig.start(workers)
    rig.replay(path, chunk)
    assert differences(rig.predictions(len(expected)), expected) == []
    assert sum(worker.total("predictions_total") for worker in rig.workers) == len(expected)
    assert sum(worker.total("records_total") for worker in rig.workers) == 6_000


@pytest.mark.skipif(not FLIGHTS.exists(), reason="the shared data is absent")
def test_on_real_data_sent_before_the_workers_start(deploy):
    rig = deploy(file_config([FLIGHTS]))
    rig.replay(FLIGHTS)
    rig.start_worker()
    rig.start_worker()
    expected = evaluated(FLIGHTS, rig.config)
    assert differences(rig.predictions(len(expected)), expected) == []


def test_a_backlog_larger_than_the_inbox_loses_nothing_to_back_pressure(deploy, tmp_path):
    records = 4 * FULL_SIZE // MESSAGE_OVERHEAD
    path = write_sample(tmp_path / "sample.csv", "aaab", records)
    rig = deploy(sample_config("ab", "melanie-bagging"))
    rig.replay(path)
    rig.start_worker()
    assert differences(rig.predictions(records), evaluated(path, rig.config)) == []


def test_two_replays_at_once_do_not_deadlock(deploy, tmp_path):
    """One partition meets the first run's chunks first, and the other the second's."""
    rig = deploy(sample_config("ab", "melanie-bagging"))
    topics = list(rig.layout.topics.domains.values())
    partitions = tuple((topic, 0) for topic in topics)
    producer = rig.cluster.producer()
    rig.start()
    for turn in 0, 1:
        for number in range(8):
            for topic, run in zip(topics, ["one", "two"] if turn else ["two", "one"], strict=True):
                record = b'{"features": {"x": 1}, "label": "yes"}'
                producer.produce(topic, record, headers=number_headers(run, number))
                mark = Mark(run, number + 1, partitions)
                producer.produce(topic, mark.encode(), headers=MARK_HEADERS)
            producer.flush()
            time.sleep(0.05)
    assert len(rig.predictions(32)) == 32
