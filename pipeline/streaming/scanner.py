"""Reading a known range of one partition."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from pipeline.streaming.clients import Cluster
from pipeline.streaming.topics import Place

_PATIENCE_SECONDS = 15


def offset_of(message: Message) -> int:
    """The client's types allow None, which only a message that was never sent has."""
    return message.offset()  # type: ignore[return-value]


def place_of(message: Message) -> Place:
    return Place(message.topic() or "", message.partition() or 0)


def offsets(cluster: Cluster, topic: str, partition: int) -> range:
    """All that the partition holds, open transactions included."""
    settings = {"isolation.level": "read_uncommitted"}
    with closing(cluster.consumer(f"{topic}.scanner", settings)) as consumer:
        place = TopicPartition(topic, partition)
        return range(*consumer.get_watermark_offsets(place, _PATIENCE_SECONDS))


class Scanner:
    def __init__(self, cluster: Cluster, topic: str, partition: int) -> None:
        self._topic, self._partition = topic, partition
        settings = {
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 2,
            "queued.max.messages.kbytes": 8_000,
        }
        self._consumer = cluster.consumer(f"{topic}.scanner", settings)

    def read(self, start: int, end: int) -> Iterator[Message]:
        """The committed messages from `start` to before `end`, once open transactions allow."""
        self._consumer.assign([TopicPartition(self._topic, self._partition, start)])
        try:
            while start < end:
                message = self._consumer.poll(_PATIENCE_SECONDS)
                if message is None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                error = message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                start = offset_of(message) + (not error)
                if not error and start <= end:
                    yield message
        finally:
            self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()
