"""One worker through endless drift, with a fifth of the labels never coming. Does it level off?

python -m benchmarks.soak [--records 5000000] [--method auto]
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl
import psutil

from benchmarks.peers_data import markdown_table
from benchmarks.rig import Rig, scratch_broker
from benchmarks.samples import sample_config

DOMAINS = ("north", "south", "east", "west")
CONCEPT_RECORDS = 500  # of each domain
LONGEST_BACKLOG = 60_000


def write_stream(path, records):
    random = np.random.default_rng(0)
    x, y, z = random.normal(size=(3, records)).round(4)
    concept = np.arange(records) // (CONCEPT_RECORDS * len(DOMAINS))
    angle = random.uniform(0, 2 * np.pi, concept[-1] + 1)[concept]
    score = np.cos(angle) * x + np.sin(angle) * y + 0.2 * random.normal(size=records)
    table = pl.DataFrame({"x": x, "y": y, "z": z, "time": np.arange(records)}).with_columns(
        domain=pl.Series(DOMAINS).gather(random.integers(len(DOMAINS), size=records)),
        colour=pl.Series(["red", "green", "blue"]).gather(random.integers(3, size=records)),
        label=pl.Series(["no", "yes"]).gather((score > 0).astype(int)),
        label_time=pl.col("time") + pl.Series(random.integers(1, 40, records)),
    )
    arrives = pl.Series(random.random(records) >= 0.2)
    table.with_columns(pl.when(arrives).then(pl.col("label", "label_time"))).write_parquet(path)


def watch(rig, path, records):
    """Samples of records done, CPU seconds, memory and checkpoint size, by tenth of the stream."""
    (worker,) = rig.start()
    process, tenths = psutil.Process(worker.pid), defaultdict(list)

    def sample():
        done, cpu = worker.total("predictions_total"), sum(process.cpu_times()[:2])
        sizes = process.memory_info().rss, worker.total("checkpoint_bytes")
        tenths[min(int(10 * done / records), 9)].append((done, cpu, *sizes))
        return done

    for step, messages in enumerate(rig.replaying(path)):
        if step % 10 == 0:
            sent = messages / 1.8  # four records in five bring a second message
            rig.wait_until(lambda sent=sent: sample() >= sent - LONGEST_BACKLOG)
    rig.wait_until(lambda: sample() >= records)
    print(f"{worker.total('drifts_total'):,.0f} drifts detected")
    return tenths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    with scratch_broker() as (directory, bootstrap):
        write_stream(path := directory / "stream.parquet", options.records)
        with Rig(directory, bootstrap, sample_config(DOMAINS, options.method)) as rig:
            tenths = watch(rig, path, options.records)
    figures = []
    for samples in np.array(tenths[5]), np.array(tenths[9]):
        done, cpu = samples[-1, :2] - samples[0, :2]
        figures.append([1e6 * cpu / done, *samples[:, 2:].mean(axis=0) / 1e6])
    names = "CPU microseconds a record", "Memory, MB", "Checkpoints, MB"
    lines = [
        [name, f"{middle:.1f}", f"{last:.1f}", f"{last / middle - 1:+.1%}"]
        for name, middle, last in zip(names, *figures, strict=True)
    ]
    print(markdown_table(["", "Sixth tenth", "Last tenth", "Change"], lines))


if __name__ == "__main__":
    main()
