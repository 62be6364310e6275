"""Seconds that each interface takes, on a small and a large input that nothing was tuned to.

    python -m benchmarks.interfaces [--rows 200000] [--only commands formats python services]

Commands are timed whole, start-up included. The data is generated: four drifting domains with four
features, and labels that are prompt, late or lost.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from PIL import Image

from benchmarks.peers_data import markdown_table
from benchmarks.rig import ROOT, Rig, scratch_broker
from benchmarks.samples import FEATURES, sample_config, write_sample
from pipeline.classifier import Classifier
from pipeline.settings.intake import Intake, RecordInlet
from pipeline.settings.template import write_config
from pipeline.streaming.topics import TopicSpec, ensure_topics
from producers.writing import write_table

SMALL = 1_000
DOMAINS = "abcd"
TENTH = " (a tenth of the large input)"


def seconds(function, *arguments):
    began = time.monotonic()
    function(*arguments)
    return time.monotonic() - began


def command(*words):
    line = [sys.executable, "-m", "pipeline", *map(str, words)]
    return seconds(partial(subprocess.run, line, cwd=ROOT, check=True, capture_output=True))


def evaluate(path, *options):
    return command("evaluate", path, "--predictions", path.parent / "out", *options)


def commands(path, rows):
    folder, every = path.parent, "--all-targets"
    yield "`generate payments`", command("generate", "payments", folder / "p.csv", "--count", rows)
    yield "`init`", command("init", path, every, "--config", folder / "riverhead.toml")
    for method in "auto", "melanie-bagging", "melanie-boosting":
        yield f"`evaluate --method {method}`", evaluate(path, every, "--method", method)
    yield "`evaluate --report`", evaluate(path, every, "--report", folder / "report.html")
    yield "`evaluate --cold-start`", evaluate(path, every, "--cold-start")
    tenth = write_sample(folder / "tenth.csv", DOMAINS, max(SMALL, rows // 10))
    yield (
        f"`evaluate --transfer`, one target{TENTH}",
        evaluate(tenth, "--target", "a", "--transfer"),
    )
    options = "--no-transfer", "--report", folder / "report.html"
    yield "`demo --no-transfer`", command("demo", path, every, *options)


def formats(path, rows):
    """`init` reads and checks every row, and learns nothing."""
    table, folder = pl.read_csv(path), path.parent
    files = {}
    for suffix in "csv", "csv.gz", "tsv", "jsonl", "parquet":
        write_table(table, files.setdefault(suffix, folder / f"copy.{suffix}"))
    kinds = {name: "string" if kind == pl.String else "real" for name, kind in table.schema.items()}
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    body = table.write_csv(include_header=False, null_value="?")
    files.setdefault("arff", folder / "copy.arff").write_text(f"{header}@data\n{body}")
    labels = table["label"].fill_null("no").to_numpy().astype(str)
    np.savez(files.setdefault("npz", folder / "copy.npz"), x=table["x", "y", "z"], y=labels)
    files[f"PNG pictures of 28 by 28{TENTH}"] = _pictures(
        folder / "pictures", max(SMALL, rows // 10)
    )
    for name, file in files.items():
        yield f"`init` on {name}", command("init", file, "--all-targets", "--config", folder / "c")


def _pictures(folder, count):
    random = np.random.default_rng(0)
    for number in range(count):
        (subfolder := folder / str(number % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(28, 28), dtype="u1")).save(
            subfolder / f"{number}.png"
        )
    return folder


def python(path, rows):
    table = pl.read_csv(path).with_columns(pl.col("label").fill_null("no"))
    x, y, domains = table.select(*FEATURES), table["label"], table["domain"]

    def one_by_one(method, count):
        model = Classifier(method)
        for row, label, domain in zip(x[:count].iter_rows(named=True), y, domains, strict=False):
            model.predict_proba_one(row, domain=domain)
            model.learn_one(row, label, domain=domain)

    for method in "auto", "melanie-bagging":
        one_by_one(method, SMALL)  # loads the kernels
        yield f"`predict_proba_one` and `learn_one`, `{method}`", seconds(one_by_one, method, rows)
    model, saved = Classifier(), path.with_name("model")
    yield "`learn_many`", seconds(model.learn_many, x, y, domains)
    yield "`predict_proba_many`", seconds(model.predict_proba_many, x, domains)
    yield "`save` and `load`", seconds(model.save, saved) + seconds(Classifier.load, saved)


def services(path, rows):
    with scratch_broker() as (directory, bootstrap):
        with Rig(directory, bootstrap, sample_config(DOMAINS)) as rig:
            write_config(rig.config, config := directory / "riverhead.toml")
            reach = "--config", config, "--bootstrap", bootstrap
            yield "`replay`", command("replay", path, *reach)
            catch_up = partial(rig.wait_until, lambda: rig.read() >= rows)
            yield "`worker`, until the last prediction", seconds(rig.start) + seconds(catch_up)
            yield "`predictions`", command("predictions", *reach, "--count", rows)
            yield "A worker's stop, with its checkpoints", seconds(rig.stop, *rig.workers)
            yield "A restore, until the worker is ready", seconds(rig.start)
            rig.stop(*rig.workers)
            trainer = rig.start_worker("transfer")
            trained = partial(trainer.total, "transfer_models_total")
            yield "`transfer`, until its first model", seconds(rig.wait_until, trained)
            rounds = max(1, trainer.total("transfer_rounds_total"))
            training = trainer.total("transfer_training_seconds_sum")
            yield "That training, divided among its rounds if it has any", training / rounds
        yield (
            "Intake, from a ready worker to the last prediction",
            _intake(path, directory, bootstrap),
        )


def _intake(path, directory, bootstrap):
    inlet = RecordInlet(topics=("theirs",), domain="domain", label="label")
    with Rig(directory, bootstrap, sample_config(intake=Intake(records=inlet))) as rig:
        ensure_topics(rig.cluster, [TopicSpec("theirs")])
        documents = list(map(msgspec.json.encode, pl.read_csv(path).iter_rows(named=True)))
        producer = rig.cluster.producer(overrides={"queue.buffering.max.messages": 0})
        producer.list_topics("theirs")
        rig.wait_until(partial(rig.start_worker().get, "/readyz"))
        began = time.monotonic()
        for document in documents:
            producer.produce("theirs", document)
        rig.wait_until(lambda: rig.read() >= len(documents))
        return time.monotonic() - began


def main():
    groups = {group.__name__: group for group in (commands, formats, python, services)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    options = parser.parse_args()
    lines = {}
    for rows in SMALL, options.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = write_sample(Path(folder, "sample.csv"), DOMAINS, rows)
            for method in ("auto", "melanie-bagging") * (rows == SMALL):  # compiles, if need be
                evaluate(path, "--all-targets", "--method", method)
            for group in options.only:
                for name, taken in groups[group](path, rows):
                    lines.setdefault(name, [name]).append(f"{taken:.2f}")
    print(markdown_table(["Seconds", f"{SMALL:,} rows", f"{options.rows:,}"], lines.values()))


if __name__ == "__main__":
    main()
