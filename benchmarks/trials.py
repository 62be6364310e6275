"""Runs the learners on a table, for the accuracy benchmarks."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.cli.evaluate import read_stream
from pipeline.cli.options import config_for
from pipeline.evaluation.driver import RUN, evaluate


def read(path):
    return pl.read_csv(path, infer_schema_length=None, try_parse_dates=True)


def predicted(table, target=None, **options):
    """The targets' rows in order, with `said`, a column for each class, and `labels_seen`."""
    table = table.with_columns(id=pl.int_range(pl.len()).cast(pl.String))
    with tempfile.TemporaryDirectory() as folder:
        table.write_parquet(path := Path(folder, "table.parquet"))
        config = config_for([path], None, target and [target], not target, **options)
        chunks = (chunk.batches(RUN) for chunk in read_stream([path], config))
        parts = [part for result in evaluate(chunks, config) for part in result.predictions]
    classes = parts[-1].classes
    probabilities = np.concatenate([part.probabilities for part in parts])
    said = pl.DataFrame(probabilities, [f"p {name}" for name in classes]).with_columns(
        id=pl.Series([id_ for part in parts for id_ in part.ids]),
        said=pl.Series(classes).gather(np.concatenate([part.predicted for part in parts])),
    )
    rows = table.join(said, on="id", maintain_order="left")
    if "label_time" not in rows.columns:
        return rows.with_columns(labels_seen=pl.int_range(pl.len()))
    return rows.with_columns(
        labels_seen=rows["label_time"].sort().search_sorted(rows["time"], "left")
    )


def error(rows, after_labels=0):
    rows = rows.filter(pl.col("labels_seen") >= after_labels)
    return 100 * (rows["said"] != rows["label"]).mean()


def brier(rows):
    names = [column[2:] for column in rows.columns if column.startswith("p ")]
    return sum(((rows[f"p {name}"] - (rows["label"] == name)) ** 2).mean() for name in names)


def joining_late(table, target, start, records):
    """The target appears only after that share of its history, and the table ends with it."""
    own = np.flatnonzero(table["domain"] == target)
    own = own[int(start * len(own)) :][:records]
    kept = (table["domain"] != target).to_numpy(writable=True)
    kept[own] = True
    return table.filter(kept).head(int(kept[: own[-1] + 1].sum()))
