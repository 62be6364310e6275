"""From a producer's send to a read_committed consumer, at a steady rate of live records.

python -m benchmarks.latency FILE [--rate 2000] [--seconds 30] [--method auto]

The file's records and late labels are sent first as one domain, and then as its own domains.
"""

import argparse
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.rig import Rig, scratch_broker
from benchmarks.samples import file_config
from producers.stream import read_chunks

WARM_SECONDS = 3  # left out of the figures: connections are still being made


def live_messages(path, config, records):
    """Each one's domain, payload, and id if it is a record."""
    for chunk in read_chunks([path], config, 4_000):
        domains, _, payloads = chunk.encoded()
        for domain, payload in zip(domains, payloads, strict=True):
            message = msgspec.json.decode(payload)
            is_record = message.get("features") is not None
            if is_record and not records:
                return
            records -= is_record
            yield domain, payload, message["id"] if is_record else None


def send(rig, messages, rate):
    producer, topics = rig.cluster.producer(overrides={"linger.ms": 1}), rig.layout.topics.domains
    only = next(iter(topics.values()))
    sent, began = {}, time.monotonic()
    for domain, payload, name in messages:
        if name is not None:
            if (early := began + len(sent) / rate - time.monotonic()) > 0:
                producer.poll(0)  # until their reports are taken, sent messages fill its queue
                time.sleep(max(early, 0.001))
            sent[name] = time.monotonic()
        producer.produce(topics.get(domain, only), payload)
    producer.flush()
    return sent


def receive(rig, count):
    topic, arrivals = rig.layout.topics.predictions, []
    with closing(rig.cluster.consumer("latency")) as consumer:
        partitions = consumer.list_topics(topic).topics[topic].partitions
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in partitions])
        while len(arrivals) < count:
            first = consumer.poll(60)
            assert first is not None, "predictions have stopped"
            messages, now = [first, *consumer.consume(10_000, 0)], time.monotonic()
            arrivals += [(message.value(), now) for message in messages]
    return {msgspec.json.decode(value)["id"]: when for value, when in arrivals}


def measure(rig, messages, rate):
    (worker,) = rig.start()
    count = sum(name is not None for _, _, name in messages)
    idle = worker.total("process_cpu_seconds_total")
    with ThreadPoolExecutor(1) as pool:
        receiving = pool.submit(receive, rig, count)
        sent = send(rig, messages, rate)
        received = receiving.result()
    cores = (worker.total("process_cpu_seconds_total") - idle) / (count / rate)
    delays = np.array([received[name] - when for name, when in sent.items()])
    p50, p99, most = 1000 * np.percentile(delays[WARM_SECONDS * rate :], [50, 99, 100])
    print(
        f"{len(rig.config.domains):3} domains, {count:,} records: p50 {p50:.0f} ms, "
        f"p99 {p99:.0f} ms, most {most:.0f} ms; the worker used {cores:.2f} cores"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rate", type=int, default=2_000)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    config = file_config([options.file], options.method)
    alone = msgspec.structs.replace(config, prefix="alone", domains=("all",), targets=("all",))
    count = options.rate * (WARM_SECONDS + options.seconds)
    messages = list(live_messages(options.file, config, count))
    gc.disable()  # a pause in this process would count as the worker's delay
    with scratch_broker() as (directory, bootstrap):
        for one in alone, config:
            with Rig(directory, bootstrap, one) as rig:
                measure(rig, messages, options.rate)


if __name__ == "__main__":
    main()
