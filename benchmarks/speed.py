"""Rows a second: five peers and our four interfaces on four data sets, and the ratios.

    python -m benchmarks.speed [--only NAME...] [--sets NAME...] [--rows N]

Each run has a fresh process, and warms up on a throwaway model before its clock starts. CPU time
counts all of that process's threads, and never the broker.
"""

import gzip
import subprocess
import sys
import tempfile
import venv
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from benchmarks.peers_data import new_parser, read_records
from benchmarks.rig import scratch_broker
from benchmarks.samples import file_config
from benchmarks.speed_tables import TITLES, Result, tables
from benchmarks.speed_trial import WARM_UP_ROWS, Trial, run_apart
from benchmarks.speed_worker import time_worker
from pipeline.evaluation.warm_up import warm_up
from pipeline.settings.config import Config
from pipeline.settings.learner import Learner
from pipeline.streaming.clients import Cluster
from pipeline.streaming.topics import TopicSpec, ensure_topics


class DataSet(NamedTuple):
    file: str
    target: str
    prefix: int | None = None  # rows, for the runs in SLOW


SETS = {
    "flights": DataSet("streams/flights.csv.gz", "B6", 10_000),
    "beijing-air": DataSet("streams/beijing-air.csv.gz", "Dongsi", 10_000),
    "ELEC2": DataSet("paper/elec-alike-30.csv.gz", "target"),
    "Weather": DataSet("paper/weather-alike-30.csv.gz", "target"),
}
FUNCTIONS = {
    "moa-bagging": "benchmarks.peers_speed:moa_bagging",
    "moa-arf": "benchmarks.peers_speed:moa_arf",
    "river": "benchmarks.peers_speed:river_arf",
    "quix": "benchmarks.peers_speed:quix_streams",
    "loop": "benchmarks.peers_speed:bare_loop",
    "evaluate-melanie": "benchmarks.speed_ours:evaluate_melanie",
    "evaluate-auto": "benchmarks.speed_ours:evaluate_auto",
    "classifier": "benchmarks.speed_ours:classifier",
}
SLOW = {"moa-arf", "river", "quix", "loop"}
READ_THE_FILE = {"evaluate-melanie", "evaluate-auto"}
KAFKA_PEERS = {"quix", "loop"}
WORKERS = {"worker-auto": "auto", "worker-melanie": "melanie-bagging"}
QUIX = "quixstreams==3.28.1"


def prepare(data, data_set, folder, rows):
    path = data / data_set.file
    sample = _first_rows(path, WARM_UP_ROWS, folder / "sample.csv")
    if rows:
        path = _first_rows(path, rows, folder / "prefix.csv")
    kinds = file_config([path]).features
    return Trial(path, sample, data_set.target, kinds, read_records(path, kinds), folder)


def _first_rows(path, rows, out):
    with gzip.open(path) as lines:
        out.write_bytes(b"".join(islice(lines, 1 + rows)))
    return out


def measure(name, trial, data_set):
    records = trial.records[: data_set.prefix] if name in SLOW else trial.records
    if name in WORKERS:
        config = file_config([trial.path], WORKERS[name])
        if name == "worker-melanie":
            config = msgspec.structs.replace(config, targets=(trial.target,))
        return Result(len(records), time_worker(trial.folder, trial.bootstrap, trial.path, config))
    trial = replace(trial, records=[] if name in READ_THE_FILE else records)
    if name in KAFKA_PEERS:
        trial = replace(trial, topic=f"{name}.{Path(data_set.file).stem}")
        _fill_topic(trial)
    python = _quix_python() if name == "quix" else sys.executable
    return Result(len(records), run_apart(FUNCTIONS[name], trial, python))


def _fill_topic(trial):
    cluster = Cluster(trial.bootstrap)
    ensure_topics(cluster, [TopicSpec(trial.topic), TopicSpec(f"{trial.topic}.predictions")])
    producer = cluster.producer()
    for record in trial.records:
        producer.produce(trial.topic, msgspec.json.encode(record))
    producer.flush()


@cache
def _quix_python():
    """Quix Streams needs an older confluent-kafka than ours, so it has its own environment."""
    folder = platformdirs.user_cache_path("riverhead") / "quix"
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, QUIX, f"river=={version('river')}"], check=True)
    return python


def measure_all(options):
    results = {}
    needs_broker = set(options.only) & {*KAFKA_PEERS, *WORKERS}
    with (
        tempfile.TemporaryDirectory() as folder,
        scratch_broker() if needs_broker else nullcontext((None, None)) as (_, bootstrap),
    ):
        for set_name in dict.fromkeys(options.sets):
            trial = prepare(options.data.resolve(), SETS[set_name], Path(folder), options.rows)
            trial = replace(trial, bootstrap=bootstrap)
            for name in dict.fromkeys(options.only):
                # Only flights has a target for the worker with Melanie.
                if name != "worker-melanie" or set_name == "flights":
                    results[name, set_name] = result = measure(name, trial, SETS[set_name])
                    print(f"{set_name}, {name}: {result.rate:,.0f} a second", file=sys.stderr)
    return results


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", type=int, help="cut every data set short, for a quick check")
    options = parser.parse_args()
    if not (options.data / "streams").is_dir():
        parser.error("give --data with the folder that holds streams/ and paper/")
    for method in WORKERS.values():  # so that no start-up includes the one-off compilation
        warm_up(Config(learner=Learner(method=method)))
    print(tables(measure_all(options)))


if __name__ == "__main__":
    main()
