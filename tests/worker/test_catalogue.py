import numpy as np
import pytest
from confluent_kafka import KafkaException

from benchmarks.samples import sample_config
from pipeline.messages.snapshot import Edition, Member, Snapshot
from pipeline.messages.state import State
from pipeline.streaming.marks import Mark
from pipeline.streaming.parcels import Parcel
from pipeline.streaming.snapshots import MarkKey, PartKey, mark_parcel, snapshot_parcels, tombstone
from pipeline.streaming.topics import Place
from pipeline.streaming.worker.catalogue import KEEP_SECONDS, Catalogue
from pipeline.streaming.worker.layout import Layout
from tests.worker.simulation import Log

MEMBER = Member("source", "", "a")
PLACE = Place("input", 0)


class Topic(Log):
    """It stands in for the library too, to show what the catalogue passes on."""

    def __init__(self):
        super().__init__()
        self.loaders, self.reads = {}, 0
        layout = Layout(sample_config(method="melanie-bagging"))
        self.catalogue = Catalogue(layout, self, self.read_back, cache_bytes=2_500_000)

    def add(self, edition, load):
        self.loaders[edition.version] = load

    def remove(self, member, version):
        self.loaders.pop(version, None)

    def read_back(self, start, end):
        self.reads += 1
        return self.read(Place("snapshots", 0), start, end)

    def publish(self, *parcels):
        for message in self.send(parcels):
            self.catalogue.add(message)


def two_parts(version):
    model = State(arrays={"weights": np.full(250_000, version + 1, np.float32)})
    return snapshot_parcels("snapshots", Snapshot(Edition(MEMBER, version, "", 0), model))


def test_a_model_exists_once_its_last_part_has_come():
    topic, (first, last) = Topic(), two_parts(0)
    topic.publish(first)
    assert not topic.loaders
    topic.publish(Parcel("snapshots", b"foreign", [b"junk"]), last)
    assert len(topic.loaders[0]().arrays["weights"]) == 250_000


def test_only_the_newest_models_are_held_and_older_ones_are_read_back():
    topic = Topic()
    topic.publish(*(parcel for version in range(5) for parcel in two_parts(version)))
    assert (topic.loaders[4]().arrays["weights"][0], topic.reads) == (5, 0)
    assert (topic.loaders[1]().arrays["weights"][0], topic.reads) == (2, 1)
    topic.messages.clear()
    with pytest.raises(KafkaException, match="is gone"):
        topic.loaders[1]()


def test_a_version_is_deleted_an_hour_after_the_next_and_the_newest_never():
    topic = Topic()
    for topic.now, version, run in (0, 0, "one"), (5_000, 1, "two"):
        topic.publish(*two_parts(version), mark_parcel("snapshots", MarkKey(*PLACE, run), 9))

    def expired(now, owns=lambda member: True, place=PLACE):
        return topic.catalogue.expired(place, owns, now)

    assert expired(5_000 + KEEP_SECONDS - 1) == []
    assert expired(1e9, lambda member: False, Place("other", 0)) == []
    keys = expired(5_000 + KEEP_SECONDS + 1)
    assert keys == [PartKey(MEMBER, 0, 0), PartKey(MEMBER, 0, 1), MarkKey(*PLACE, "one")]
    topic.publish(*(tombstone("snapshots", key) for key in keys))
    assert (list(topic.loaders), expired(1e9)) == ([1], [])


def test_a_later_mark_of_the_same_run_covers_an_earlier_one():
    topic = Topic()
    topic.publish(mark_parcel("snapshots", MarkKey(*PLACE, "one"), 20))
    assert topic.catalogue.missing(Mark("one", 10, (PLACE,))) is None
    assert topic.catalogue.missing(Mark("one", 21, (PLACE,))) == PLACE
    assert topic.catalogue.missing(Mark("two", 10, (PLACE,))) == PLACE
