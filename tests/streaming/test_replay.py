import json
import signal

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from pipeline.errors import UserError
from pipeline.messages.batch import Encoded
from pipeline.settings.config import Config
from pipeline.settings.fleet import Fleet
from pipeline.settings.template import write_config
from pipeline.streaming.marks import Stretch, split
from pipeline.streaming.replay import Replay
from pipeline.streaming.topics import Topics, ensure_topics


def read(cluster, topic, partition=0):
    """The partition's committed stretches and marks."""
    consumer = cluster.consumer("test", {"enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, partition, 0)])
    messages = []
    while not (message := consumer.poll(30)).error():
        messages.append(message)
    consumer.close()
    return [part if isinstance(part, Stretch) else part[0] for part in split(messages)]


def numbered(parts):
    return [(p.run, n) for p in parts if isinstance(p, Stretch) for n in p.numbers.tolist()]


def chunks(domains, size):
    whole = Encoded(list(domains), list(range(len(domains))), [b"{}"] * len(domains))
    return [whole.cut(start, start + size) for start in range(0, len(domains), size)]


def test_every_partition_gets_every_mark_after_the_messages_that_it_covers(cluster, prefix):
    config = Config(prefix=prefix, domains=("a", "quiet"), fleet=Fleet(partitions=3))
    topics, domains = Topics(config), "axyzaxyzax"
    sent = Replay(cluster, config, domains, 10, "f").send(chunks(domains, 4))
    assert list(sent) == [4, 8, 10]
    places = [(topic, 0) for topic in topics.domains.values()]
    places += [(topics.fleet, n) for n in range(3)]
    keys = {}
    for place in places:
        low, waiting, marks = 0, [], []
        for part in read(cluster, *place):
            if isinstance(part, Stretch):
                waiting += part.numbers.tolist()
                keys |= zip(part.numbers.tolist(), (m.key() for m in part.messages), strict=True)
            else:
                assert all(low <= number < part.until for number in waiting)
                assert list(part.partitions) == places
                low, waiting, marks = part.until, [], [*marks, (part.until, part.last)]
        assert (marks, waiting) == ([(4, False), (8, False), (10, True)], [])
    assert b"".join(keys[n] for n in range(10)).decode() == domains


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_resumes_and_a_finished_one_is_sent_anew(
    cluster, prefix, riverhead, stop
):
    config = Config(prefix=prefix, domains=("rows",), features={"x": "numeric"})
    (topic,) = ensure_topics(cluster, Topics(config).domain_specs())
    write_config(config, riverhead.directory / "c.toml")
    (riverhead.directory / "rows.csv").write_text("x,label\n" + "1,a\n" * 5000)
    command = ["replay", "rows.csv", "--config", "c.toml", "--bootstrap", cluster.bootstrap]
    slow = riverhead.start(*command, "--rate", 20)
    slow.wait_until(lambda: read(cluster, topic))
    slow.send_signal(stop)
    assert slow.wait(30) != 0
    assert "Traceback" not in slow.output

    assert "Resuming" in riverhead.run(*command).stderr
    assert "Resuming" not in riverhead.run(*command).stderr
    found = numbered(read(cluster, topic))
    first, second = found[0][0], found[-1][0]
    assert first != second
    assert found == [(run, n) for run in (first, second) for n in range(5000)]


class LosesOneAnswer:
    def __init__(self, producer, commits):
        self._producer, self._commits = producer, commits

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def commit_transaction(self, timeout):
        if self._commits:
            self._producer.commit_transaction(timeout)
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))


@pytest.mark.parametrize("commits", [True, False])
def test_a_commit_with_no_answer_is_neither_lost_nor_repeated(cluster, prefix, commits):
    config = Config(prefix=prefix, domains=("a",))
    replay = Replay(cluster, config, "a", 6, "f")
    replay._producer = LosesOneAnswer(replay._producer, commits)
    assert list(replay.send(chunks("a" * 6, 3))) == [3, 6]
    assert [n for _, n in numbered(read(cluster, Topics(config).domains["a"]))] == list(range(6))


def test_a_second_replay_of_the_same_files_takes_over(cluster, prefix):
    config = Config(prefix=prefix, domains=("a",))
    first = Replay(cluster, config, "a", 6, "f").send(chunks("a" * 6, 3))
    assert next(first) == 3
    second = Replay(cluster, config, "a", 6, "f")
    with pytest.raises(UserError, match="has taken over"):
        next(first)
    assert list(second.send(chunks("a" * 6, 3))) == [6]


def test_predictions_prints_only_what_is_committed_and_stops_at_either_limit(
    cluster, prefix, riverhead
):
    config = Config(prefix=prefix, domains=("a",))
    topics = Topics(config)
    ensure_topics(cluster, topics.output_specs())
    write_config(config, riverhead.directory / "c.toml")
    producer = cluster.producer(prefix)
    producer.init_transactions(30)
    for number in range(4):
        producer.begin_transaction()
        producer.produce(topics.predictions, json.dumps({"id": number}))
        producer.flush(30)
        (producer.abort_transaction if number == 1 else producer.commit_transaction)(30)
    command = ["predictions", "--config", "c.toml", "--bootstrap", cluster.bootstrap]
    for limit, ids in (["--count", 2], [0, 2]), (["--idle", 0], [0, 2, 3]):
        lines = riverhead.run(*command, *limit).stdout.splitlines()
        assert [json.loads(line)["id"] for line in lines] == ids
