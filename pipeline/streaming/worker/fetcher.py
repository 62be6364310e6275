"""One read_committed consumer, in a thread, for all the partitions that a worker owns."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import groupby
from queue import SimpleQueue
from threading import Event
from typing import Protocol

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pipeline.errors import UserError
from pipeline.streaming.clients import Cluster
from pipeline.streaming.scanner import offset_of
from pipeline.streaming.topics import Place

_MOST_MESSAGES = 4_000
_LEADERS_SECONDS = 60

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class Delivery:
    end: int  # of all that has been read, transaction markers included
    messages: list[Message] = field(default_factory=list)
    lost: int = 0  # offsets that retention removed before they were read


class Reader(Protocol):
    def receive(self, delivery: Delivery) -> None: ...


@dataclass(slots=True)
class _Cursor:
    reader: Reader
    offset: int
    paused: bool = False


class Fetcher:
    """Other threads' requests take effect between two fetches.

    A paused partition is unassigned, and later assigned again where its deliveries ended.
    """

    def __init__(self, cluster: Cluster, group: str) -> None:
        settings = {
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "queued.max.messages.kbytes": 16_000,
            "fetch.max.bytes": 8 << 20,
            # A trickle gathers at the broker, which would otherwise answer every write at once.
            "fetch.min.bytes": 64_000,
            "fetch.wait.max.ms": 12,
        }
        self._consumer: Consumer = cluster.consumer(f"{group}.fetcher", settings)
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._cursors: dict[Place, _Cursor] = {}
        self._leaders_known_until = 0.0

    def follow(self, place: Place, offset: int, reader: Reader) -> None:
        self._requests.put(lambda: self._replace(place, _Cursor(reader, offset, paused=True)))
        self.pause(place, False)

    def drop(self, place: Place) -> None:
        self._requests.put(lambda: self._replace(place, None))

    def pause(self, place: Place, paused: bool) -> None:
        self._requests.put(lambda: self._set_paused(place, paused))

    def run(self, stop: Event, deliver: Callable[[list[tuple[Reader, Delivery]]], object]) -> None:
        with closing(self._consumer) as consumer:
            while not stop.is_set():
                while not self._requests.empty():
                    self._requests.get()()
                if (first := consumer.poll(0.05)) is None:
                    continue
                messages = [first, *consumer.consume(_MOST_MESSAGES, 0)]
                deliveries = self._sort(messages)
                deliver([(self._cursors[place].reader, d) for place, d in deliveries.items()])

    def _replace(self, place: Place, cursor: _Cursor | None) -> None:
        self._set_paused(place, True)
        self._cursors.pop(place, None)
        if cursor:
            self._cursors[place] = cursor
            self._find_leaders()

    def _find_leaders(self) -> None:
        """The client can take a second to start on a topic that it has not heard of."""
        if time.monotonic() > self._leaders_known_until:
            with suppress(KafkaException):
                self._consumer.list_topics(timeout=1)
            self._leaders_known_until = time.monotonic() + _LEADERS_SECONDS

    def _set_paused(self, place: Place, paused: bool) -> None:
        if (cursor := self._cursors.get(place)) and cursor.paused != paused:
            cursor.paused = paused
            partitions = [TopicPartition(*place, cursor.offset)]
            if paused:
                self._consumer.incremental_unassign(partitions)
            else:
                self._consumer.incremental_assign(partitions)

    def _sort(self, messages: list[Message]) -> dict[Place, Delivery]:
        deliveries: dict[Place, Delivery] = {}
        for (topic, partition, failed), group in groupby(messages, key=_kind):
            place = Place(topic or "", partition or 0)
            cursor = self._cursors.get(place)
            if cursor is None or cursor.paused:
                continue
            delivery = deliveries.setdefault(place, Delivery(cursor.offset))
            if failed:
                for message in group:
                    delivery.lost += self._take_event(place, cursor, message)
            else:
                delivery.messages += group
                cursor.offset = offset_of(delivery.messages[-1]) + 1
            delivery.end = cursor.offset
        return deliveries

    def _take_event(self, place: Place, cursor: _Cursor, message: Message) -> int:
        error = message.error()
        assert error
        if error.code() == KafkaError._PARTITION_EOF:
            cursor.offset = max(cursor.offset, offset_of(message))
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            return self._skip_lost(place, cursor)
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise UserError(f"this user may not read {place.topic}: grant it Read")
        else:
            _log.warning("Reading %s: %s", place, error.str())
        return 0

    def _skip_lost(self, place: Place, cursor: _Cursor) -> int:
        self._set_paused(place, True)
        try:
            low, high = self._consumer.get_watermark_offsets(TopicPartition(*place), 5)
        except KafkaException:  # the same event will come again
            low = high = cursor.offset
        if cursor.offset > high:
            raise UserError(
                f"{place} ends at offset {high}, but had been read up to {cursor.offset}, so it "
                "was deleted or cut short: choose another `prefix` to start afresh"
            )
        lost = max(0, low - cursor.offset)
        cursor.offset += lost
        self._set_paused(place, False)
        return lost


def _kind(message: Message) -> tuple[str | None, int | None, bool]:
    return message.topic(), message.partition(), message.error() is not None
