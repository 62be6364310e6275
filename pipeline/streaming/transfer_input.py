"""The batch consumer's reading of every domain topic and the fleet topic."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from pipeline.messages.records import Decoder, fleet_domain
from pipeline.settings.config import Config
from pipeline.streaming import marks
from pipeline.streaming.clients import Cluster
from pipeline.streaming.scanner import offset_of, place_of
from pipeline.streaming.topics import Place, Topics
from pipeline.transfer.accumulator import Accumulator

POLL_MESSAGES = 2_000
POLL_SECONDS = 0.2
# A busy partition may never be read to its end, and training cannot wait for ever.
CATCH_UP_SECONDS = 60

_log = logging.getLogger(__name__)


class Input:
    """Unusable messages are skipped: it is the workers that make dead letters of them."""

    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        places: Sequence[Place],
        offsets: Mapping[Place, int],
    ) -> None:
        self.offsets = dict(offsets)  # of the next message of each partition
        self._config = config
        topics = Topics(config)
        self._domains = {topic: domain for domain, topic in topics.domains.items()}
        self._decoders: dict[str, Decoder] = {}
        self._unfinished = set(places)
        self._patient_until = time.monotonic() + CATCH_UP_SECONDS
        settings = {"enable.partition.eof": True, "auto.offset.reset": "error"}
        self._consumer = cluster.consumer(topics.named("transfer"), settings)
        starts = [TopicPartition(*place, offsets.get(place, OFFSET_BEGINNING)) for place in places]
        self._consumer.incremental_assign(starts)

    @property
    def caught_up(self) -> bool:
        """Until then a target may have been read and its sources not."""
        return not self._unfinished or time.monotonic() > self._patient_until

    def lag(self) -> int:
        lag = 0
        for place in self._consumer.assignment():
            low, high = self._consumer.get_watermark_offsets(place, cached=True)
            lag += max(high - self.offsets.get(Place(place.topic, place.partition), max(low, 0)), 0)
        return lag

    def poll(self, accumulator: Accumulator) -> int:
        """Add what has come to the chunks, and say how many messages that was."""
        by_place: dict[Place, list[Message]] = defaultdict(list)
        for message in self._consumer.consume(POLL_MESSAGES, POLL_SECONDS):
            place = place_of(message)
            if error := message.error():
                self._on_error(error, place, message)
            else:
                by_place[place].append(message)
                self.offsets[place] = offset_of(message) + 1
        count = 0
        for (topic, _), messages in by_place.items():
            for stretch in marks.split(messages):
                if isinstance(stretch, marks.Stretch):
                    count += len(stretch.messages)
                    for domain, part in self._by_domain(topic, stretch):
                        self._add(accumulator, domain, part)
        return count

    def close(self) -> None:
        self._consumer.close()

    def _on_error(self, error: KafkaError, place: Place, message: Message) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._unfinished.discard(place)
            self.offsets[place] = offset_of(message)  # past any transaction markers
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            _log.error("Retention REMOVED unread messages of %s", place)
            self._consumer.incremental_unassign([TopicPartition(*place)])
            self._consumer.incremental_assign([TopicPartition(*place, OFFSET_BEGINNING)])
        else:
            _log.warning("Kafka: %s", error.str())

    def _by_domain(self, topic: str, stretch: marks.Stretch) -> Iterator[tuple[str, marks.Stretch]]:
        if topic in self._domains:
            yield self._domains[topic], stretch
            return
        positions: dict[str, list[int]] = defaultdict(list)
        for position, message in enumerate(stretch.messages):
            with suppress(ValueError):
                positions[fleet_domain(message.key())].append(position)
        configured = set(self._domains.values())
        for domain, chosen in positions.items():
            if domain not in configured:
                messages = [stretch.messages[position] for position in chosen]
                yield domain, marks.Stretch(stretch.run, stretch.numbers[chosen], messages)

    def _add(self, accumulator: Accumulator, domain: str, stretch: marks.Stretch) -> None:
        schema = self._config.schema_name(domain)
        if schema not in self._decoders:
            self._decoders[schema] = Decoder(self._config.schema(schema))
        chunk = accumulator.chunks.get(domain)
        classes = chunk.pending.classes if chunk else ()
        decoded = self._decoders[schema].decode(
            domain, stretch.messages, classes, stretch.run, stretch.numbers
        )
        if len(decoded.batch):
            accumulator.add(decoded.batch)
