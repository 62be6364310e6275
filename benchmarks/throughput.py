"""One worker on a replay that is already in Kafka, start-up apart.

python -m benchmarks.throughput [FILE] [--method auto] [--records 400000]

With no file: generated payments on the fleet topic, from 8, 400 and 1,000 merchants.
"""

import argparse
from pathlib import Path

import msgspec

from benchmarks.rig import scratch_broker
from benchmarks.samples import file_config
from benchmarks.speed_worker import time_worker
from pipeline.settings.fleet import Fleet
from pipeline.settings.learner import Labels
from producers.payments import payments
from producers.stream import read_chunks

FLEET_SIZES = (8, 400, 1_000)


def write_payments(path, records, merchants, method="auto", **options):
    """Gives the configuration of a fleet that takes a payment for good after 30 days."""
    payments(records, merchants, **options).rows.write_parquet(path)
    labels = Labels(implied="ok", implied_after_days=30, positive="fraud")
    changes = {"domains": (), "targets": (), "classes": ("fraud", "ok"), "labels": labels}
    return msgspec.structs.replace(file_config([path], method), fleet=Fleet(), **changes)


def measure(directory, bootstrap, path, config):
    """Seconds a record."""
    domains = read_chunks([path], config, 1).records
    timing = time_worker(directory, bootstrap, path, config)
    seconds, cpu = timing.wall / domains.total(), timing.cpu / domains.total()
    print(
        f"{len(domains):5,} domains, {domains.total():,} records: {1 / seconds:,.0f} a second, "
        f"{1e6 * cpu:.0f} us of CPU each, {timing.peak_bytes / 1e6:,.0f} MB at most"
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--records", type=int, default=400_000)
    options = parser.parse_args()
    with scratch_broker() as (directory, bootstrap):
        if options.file:
            measure(directory, bootstrap, options.file, file_config([options.file], options.method))
            return
        path, seconds = directory / "payments.parquet", []
        for merchants in FLEET_SIZES:
            config = write_payments(path, options.records, merchants, options.method)
            seconds.append(measure(directory, bootstrap, path, config))
    print(f"A record takes {seconds[1] / seconds[0]:.2f} times as long with 400 domains as with 8")


if __name__ == "__main__":
    main()
