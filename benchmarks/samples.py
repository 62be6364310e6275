"""Sample data, and what `evaluate` predicts on it: for benchmarks and tests alike."""

import uuid
from collections import defaultdict

import msgspec
import numpy as np
import polars as pl

from pipeline.cli.evaluate import read_stream
from pipeline.cli.options import config_for
from pipeline.evaluation.driver import RUN, evaluate
from pipeline.messages.predictions import encode_predictions
from pipeline.settings.config import Config
from pipeline.settings.fleet import Fleet
from pipeline.settings.learner import Learner

FEATURES = {"x": "numeric", "y": "numeric", "z": "numeric", "colour": "categorical"}


def sample_config(domains=(), method="auto", **changes):
    """For `write_sample`. Its other domains go to the fleet topic."""
    settings = {
        "prefix": f"rig-{uuid.uuid4().hex[:8]}",
        "domains": tuple(domains),
        "targets": tuple(domains),
        "classes": ("no", "yes"),
        "features": FEATURES,
        "learner": Learner(method=method),
        "fleet": Fleet(partitions=2),
    }
    return Config(**settings | changes)


def file_config(files, method="auto", **options):
    """As `init --all-targets` would write it, under a fresh prefix."""
    config = config_for(files, all_targets=True, method=method, **options)
    return msgspec.structs.replace(config, prefix=sample_config().prefix)


def write_sample(path, domains, records, seed=0):
    """Alike domains that drift twice. A third of the labels are late, and a tenth never come."""
    random = np.random.default_rng(seed)
    x, y, z = random.normal(size=(3, records)).round(4)
    colour = random.choice(["red", "green", "blue"], records)
    seconds = np.arange(records)
    side = np.where(3 * seconds // records == 1, -1, 1)
    score = side * (x + y * (colour == "red")) + 0.4 * random.normal(size=records)
    fate = random.random(records)
    late = pl.Series(seconds + random.integers(1, 300, records)).scatter(
        np.flatnonzero(fate > 0.33), None
    )
    label = pl.Series(np.where(score > 0, "yes", "no")).scatter(np.flatnonzero(fate > 0.9), None)
    columns = {"domain": random.choice(list(domains), records), "time": seconds}
    columns |= {"x": x, "y": y, "z": z, "colour": colour, "label": label, "label_time": late}
    pl.DataFrame(columns).write_csv(path)
    return path


def evaluated(path, config):
    chunks = (chunk.batches(RUN) for chunk in read_stream([path], config))
    parts = (part for result in evaluate(chunks, config) for part in result.predictions)
    return [msgspec.json.decode(line) for part in parts for line in encode_predictions(part)]


def differences(found, expected):
    """What keeps two lists of predictions from being equal, target by target and in order."""
    ours, theirs = _by_target(found), _by_target(expected)
    faults = []
    for target in sorted(ours.keys() | theirs.keys()):
        if [one["id"] for one in ours[target]] != [one["id"] for one in theirs[target]]:
            counts = f"{len(ours[target])} predictions for {len(theirs[target])} records"
            faults.append(f"{target}: the ids differ ({counts})")
            continue
        pairs = zip(ours[target], theirs[target], strict=True)
        if unequal := [pair for pair in pairs if not _agree(*pair)]:
            faults.append(f"{target}: {len(unequal)} differ, the first being {unequal[0]}")
    return faults


def _by_target(predictions):
    groups = defaultdict(list)
    for prediction in predictions:
        groups[prediction["target"]].append(prediction)
    return groups


def _agree(one, other):
    ours, theirs = one["probabilities"], other["probabilities"]
    return (
        (one["prediction"], one["time"]) == (other["prediction"], other["time"])
        and ours.keys() == theirs.keys()
        and all(abs(ours[name] - theirs[name]) <= 1e-9 for name in ours)
    )
