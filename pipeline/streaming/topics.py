"""The names of our topics, and making or checking them."""

import re
import time
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from xxhash import xxh3_64_hexdigest

from pipeline.errors import UserError
from pipeline.settings.config import Config
from pipeline.settings.fleet import Fleet
from pipeline.streaming.clients import MAX_KAFKA_BYTES, Cluster

_ILLEGAL = re.compile(r"[^A-Za-z0-9._-]+")
# Kafka allows 249 characters. The rest is for the prefix and for names made from a topic's.
_LONGEST_DOMAIN = 120
_TIMEOUT_SECONDS = 30


class Place(NamedTuple):
    """A partition. One of input is the unit that a worker owns, commits and checkpoints."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic} (partition {self.partition})"


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int = 1
    exact: bool = True  # whether an existing topic must have just that many partitions
    compacted: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)  # used when we create it


class Topics:
    def __init__(self, config: Config) -> None:
        self.prefix = config.prefix
        self.fleet = self.named("fleet")
        self._fleet_partitions = (config.fleet or Fleet()).partitions
        self.predictions = self.named("predictions")
        self.dead_letters = self.named("dead-letters")
        self.domains = {  # each configured domain's topic
            domain: self.named(f"domain.{name}")
            for domain, name in _topic_safe_names(config.all_domains).items()
        }

    def named(self, suffix: str) -> str:
        """Any other topic, group or transactional id: one ACL on the prefix covers them all."""
        return f"{self.prefix}.{suffix}"

    def domain_specs(self) -> list[TopicSpec]:
        return [TopicSpec(topic) for topic in self.domains.values()]

    def fleet_spec(self) -> TopicSpec:
        return TopicSpec(self.fleet, self._fleet_partitions, exact=False)

    def output_specs(self) -> list[TopicSpec]:
        return [TopicSpec(name, exact=False) for name in (self.predictions, self.dead_letters)]


def _topic_safe_names(domains: Iterable[str]) -> dict[str, str]:
    """A domain's own name where Kafka allows it, else its legal characters and a hash.

    Kafka takes "." and "_" for the same, so of two such names only the first is kept.
    """
    names: dict[str, str] = {}
    taken: set[str] = set()
    for domain in domains:
        name = domain
        legal = 0 < len(name) <= _LONGEST_DOMAIN and not _ILLEGAL.search(name)
        while not legal or name.replace(".", "_") in taken:
            plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            name = f"{_ILLEGAL.sub('-', plain)[:60]}-{xxh3_64_hexdigest(name.encode())}"
            legal = True
        taken.add(name.replace(".", "_"))
        names[domain] = name
    return names


def ensure_topics(cluster: Cluster, specs: Iterable[TopicSpec]) -> dict[str, int]:
    """Check the connection, create what is missing, check the rest; give the partition counts."""
    wanted = {spec.name: spec for spec in specs}
    cluster.check()
    admin = cluster.admin()
    try:
        metadata = admin.list_topics(timeout=_TIMEOUT_SECONDS)
        missing = [spec for name, spec in wanted.items() if name not in metadata.topics]
        if missing:
            _create(cluster, admin, missing, len(metadata.brokers))
        counts = _partition_counts(admin, list(wanted))
        _check_cleanup(admin, [wanted[name] for name in wanted if name in metadata.topics])
    except KafkaException as error:
        raise UserError(f"cannot set up topics at {cluster.bootstrap}: {_text(error)}") from error
    for name, spec in wanted.items():
        if spec.exact and counts[name] != spec.partitions:
            raise UserError(
                f"topic {name} has {counts[name]} partitions, but needs {spec.partitions} to keep "
                "its messages in order: recreate it, or choose another `prefix`"
            )
    return counts


def _create(cluster: Cluster, admin: AdminClient, specs: list[TopicSpec], brokers: int) -> None:
    if not cluster.kafka.create_topics:
        raise _must_be_created(specs, "`create_topics` is off in [kafka]")
    replicas = cluster.kafka.replication_factor or min(3, brokers)
    topics = [
        NewTopic(spec.name, spec.partitions, replicas, config=_settings(spec, replicas))
        for spec in specs
    ]
    for name, future in admin.create_topics(topics, request_timeout=_TIMEOUT_SECONDS).items():
        try:
            future.result()
        except KafkaException as error:
            code = error.args[0].code()
            if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise _must_be_created(specs, "this user has no right to create topics") from error
            if code != KafkaError.TOPIC_ALREADY_EXISTS:  # another service was quicker
                raise UserError(f"cannot create topic {name}: {_text(error)}") from error


def _settings(spec: TopicSpec, replicas: int) -> dict[str, str]:
    return {
        "cleanup.policy": _policy(spec),
        "min.insync.replicas": "2" if replicas >= 3 else "1",
        "unclean.leader.election.enable": "false",
        "max.message.bytes": str(MAX_KAFKA_BYTES),
        **spec.settings,
    }


def _policy(spec: TopicSpec) -> str:
    return "compact" if spec.compacted else "delete"


def _must_be_created(specs: list[TopicSpec], cause: str) -> UserError:
    topics = "; ".join(
        f"{spec.name} (partitions={spec.partitions}, cleanup.policy={_policy(spec)})"
        for spec in specs
    )
    return UserError(f"topics are missing and {cause}: have these created: {topics}")


def _partition_counts(admin: AdminClient, names: list[str]) -> dict[str, int]:
    """A new topic takes a moment to appear and to get its leaders."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        topics = admin.list_topics(timeout=_TIMEOUT_SECONDS).topics
        unready = [name for name in names if name not in topics or not topics[name].partitions]
        if not unready:
            return {name: len(topics[name].partitions) for name in names}
        if time.monotonic() > deadline:
            raise UserError(f"topic {unready[0]} did not appear: check this user's right to it")
        time.sleep(0.05)


def _check_cleanup(admin: AdminClient, specs: list[TopicSpec]) -> None:
    """Compaction would drop records that share a key, and deletion would drop models."""
    resources = {ConfigResource(ConfigResource.Type.TOPIC, spec.name): spec for spec in specs}
    if not resources:
        return
    futures = admin.describe_configs(list(resources), request_timeout=_TIMEOUT_SECONDS)
    for resource, spec in resources.items():
        try:
            policy = futures[resource].result()["cleanup.policy"].value
        except KafkaException as error:
            raise UserError(
                f"cannot check the settings of topic {spec.name} ({_text(error)}): "
                "give this user DescribeConfigs on it"
            ) from error
        if policy != _policy(spec):
            raise UserError(
                f"topic {spec.name} has cleanup.policy={policy}, which would lose data: "
                f"set it to {_policy(spec)}"
            )


def _text(error: KafkaException) -> str:
    return str(error.args[0].str())
