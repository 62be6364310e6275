"""On the real broker."""

import json
import random

from benchmarks.samples import differences, evaluated, sample_config, write_sample
from pipeline.settings.learner import Learner
from pipeline.streaming.marks import MARK_HEADERS
from pipeline.streaming.worker.fleet import home_partition
from producers.stream import read_chunks

MALFORMED = [
    b'{"features": {"x": 1',
    b'{"features": {"colour": "\xff\xfe"}}',
    b"[]",
    b"{}",
    b"",
    b"null",
    b"17",
    None,
    b'{"features": {"x": "tall"}, "label": "yes"}',
    b'{"features": {"x": [1]}, "label": "new class"}',
    b'{"features": [1, 2]}',
    b'{"features": {}, "time": "yesterday"}',
    b'{"features": {}, "label": {"a": 1}}',
    b'{"features": {}, "id": "' + b"i" * 100_000 + b'"}',
    b'{"label": "yes"}',
    b'{"features": {}} trailing',
    b'{"features": {"q": ' + b"[" * 50_000 + b"]" * 50_000 + b"}}",
    b'{"features": {}, "pad": "' + b"p" * 1_000_001 + b'"}',
    '{"features": {}}'.encode("utf-16"),
    b"\x00\x00\x00\x00\x07\x02avro",
]
HEADERS = [None, MARK_HEADERS, [("riverhead", b"\xff")], [("riverhead", None)]]


def test_malformed_messages_are_dead_letters_once_and_change_nothing_else(deploy, tmp_path):
    """Domain `a` has a topic and `b` is in the fleet, each learning alone from live messages."""
    path = write_sample(tmp_path / "sample.csv", "ab", 3_000)
    rig = deploy(sample_config("a", learner=Learner(method="melanie-bagging", sources=False)))
    topics, chance = rig.layout.topics, random.Random(0)
    producer = rig.cluster.producer()
    away = {"b": 1 - home_partition("b", 2)}  # where another client's hash might put it
    bad = []
    for half, chunk in enumerate(read_chunks([path], rig.config, 2_000)):
        for domain, number, payload in zip(*chunk.encoded(), strict=True):
            topic = topics.domains.get(domain, topics.fleet)
            if number % 100 == 0:
                producer.produce(
                    topic,
                    MALFORMED[number // 100 % len(MALFORMED)],
                    domain,
                    away.get(domain, 0),
                    headers=chance.choice(HEADERS),
                    on_delivery=lambda _, sent: bad.append((sent.topic(), sent.offset())),
                )
            producer.produce(topic, payload, domain, away.get(domain, 0))
        producer.flush()
        (worker,) = rig.start()
        rig.wait_until(lambda: rig.group_lag() == 0)
        if half == 0:
            rig.stop(worker)
    expected = evaluated(path, rig.config)
    assert differences(rig.predictions(len(expected)), expected) == []
    letters = [json.loads(message.value()) for message in rig.committed(topics.dead_letters)]
    assert len(bad) > len(MALFORMED)
    assert sorted((letter["topic"], letter["offset"]) for letter in letters) == sorted(bad)
    assert any("Schema Registry" in letter["reason"] for letter in letters)
    assert worker.total("dead_letters_total") == len(bad) - len(MALFORMED)
    rig.wait_until(lambda: worker.total("lag_records") == worker.total("lag_seconds") == 0)
