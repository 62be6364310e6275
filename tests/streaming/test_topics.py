import re
from dataclasses import replace

import pytest
from confluent_kafka.admin import ConfigResource
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import UserError
from pipeline.settings.config import Config
from pipeline.settings.kafka import Kafka
from pipeline.streaming.clients import Cluster
from pipeline.streaming.topics import Topics, TopicSpec, ensure_topics

names = st.text("a._-é /", min_size=1, max_size=3) | st.text(min_size=1) | st.just("x" * 300)


def test_a_legal_name_is_kept():
    topics = Topics(Config(domains=("B6", "eu.west", "sit_on-bed")))
    assert all(topic == f"riverhead.domain.{name}" for name, topic in topics.domains.items())


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(names, unique=True, min_size=1))
def test_every_domain_gets_a_legal_topic_of_its_own_that_later_domains_leave_alone(domains):
    topics = Topics(Config(domains=tuple(domains))).domains
    assert all(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) for topic in topics.values())
    assert len({topic.replace(".", "_") for topic in topics.values()}) == len(domains)
    assert Topics(Config(domains=tuple(domains[:-1]))).domains.items() <= topics.items()


def test_kafka_accepts_awkward_names_and_the_settings_are_sound(cluster, prefix):
    topics = Topics(Config(prefix=prefix, domains=("a.b", "a_b", "São Paulo", "..", "東京")))
    specs = [*topics.domain_specs(), replace(topics.fleet_spec(), partitions=3)]
    counts = ensure_topics(cluster, specs)
    assert counts == dict.fromkeys(topics.domains.values(), 1) | {topics.fleet: 3}
    assert ensure_topics(cluster, [topics.fleet_spec()]) == {topics.fleet: 3}
    admin = cluster.admin()
    (answer,) = admin.describe_configs([ConfigResource("topic", topics.fleet)]).values()
    assert answer.result()["cleanup.policy"].value == "delete"


@pytest.mark.parametrize(
    ("existing", "cause"),
    [({"partitions": 3}, "has 3 partitions, but needs 1"), ({"compacted": True}, "cleanup.policy")],
)
def test_an_existing_topic_that_would_lose_order_or_data_is_refused(
    cluster, prefix, existing, cause
):
    ensure_topics(cluster, [TopicSpec(prefix, **existing)])
    with pytest.raises(UserError, match=cause):
        ensure_topics(cluster, [TopicSpec(prefix)])


def test_without_creation_missing_topics_are_listed_and_existing_ones_used(cluster, prefix):
    careful = Cluster(cluster.bootstrap, Kafka(create_topics=False))
    spec = TopicSpec(prefix, 2, compacted=True)
    with pytest.raises(UserError, match=rf"{prefix} \(partitions=2, cleanup.policy=compact\)"):
        ensure_topics(careful, [spec])
    ensure_topics(cluster, [spec])
    assert ensure_topics(careful, [spec]) == {prefix: 2}
