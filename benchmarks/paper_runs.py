"""The Melanie paper's scenarios and approaches, and the accuracy of one on the other."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np
import platformdirs
import xxhash

from benchmarks.peers_data import ARF, BAGGING, BOOSTING, read_records
from benchmarks.rig import ROOT
from pipeline.cli.evaluate import read_stream
from pipeline.cli.options import config_for
from pipeline.evaluation.driver import RUN, evaluate
from pipeline.settings.learner import Learner
from producers.generators import SCENARIOS as GAUSSIAN

TARGET = "target"
CACHE = platformdirs.user_cache_path("riverhead") / "paper"
WINDOW_SHARE = 0.1
STATIONARY = [f"stationary-{size}" for size in (50, 500, 5000)]
DRIFTING = [
    *(f"{drift}-{size}" for drift in ("abrupt", "incremental") for size in (50, 500, 5000)),
    *(
        f"{series}-{split}-{share}"
        for series in ("elec", "weather")
        for split in ("unlike", "alike")
        for share in (30, 60, 90)
    ),
]
# Whatever can change a prediction of ours.
_OUR_CODE = (
    "pipeline/learning/**/*.py",
    "pipeline/messages/*.py",
    "pipeline/settings/learner.py",
    "pipeline/evaluation/driver.py",
    "producers/**/*.py",
)


class Scenario:
    """It reads its file only for a run that the cache lacks."""

    def __init__(self, folder: Path, name: str):
        self.name, self._path = name, folder / f"{name}.csv.gz"
        self.digest = xxhash.xxh3_64_hexdigest(self._path.read_bytes())
        gaussian = GAUSSIAN.get(name.partition("-")[0])
        self.concepts = len(gaussian.target) if gaussian else None

    @cached_property
    def config(self):
        return config_for([self._path], targets=[TARGET])

    @cached_property
    def chunks(self):
        stream = read_stream([self._path], self.config)
        return [chunk.batches(RUN) for chunk in stream]

    @cached_property
    def records(self):
        records = read_records(self._path, self.config.features)
        return [record for record in records if record["domain"] == TARGET]

    @cached_property
    def in_moa(self):
        from benchmarks.peers_moa import Moa

        moa = Moa(self.records, self.config.features)
        return moa, moa.stream(self.records)


@dataclass(frozen=True)
class Ours:
    learner: Learner
    left_out: tuple[str, ...] = ()  # sources

    def key(self, seed):
        return f"{self} {seed} {_our_code_digest()}"

    def hits(self, scenario, seed):
        learner = msgspec.structs.replace(self.learner, seed=seed)
        config = msgspec.structs.replace(scenario.config, learner=learner)
        chunks = ([b for b in chunk if b.domain not in self.left_out] for chunk in scenario.chunks)
        parts = (part for result in evaluate(chunks, config) for part in result.predictions)
        predicted = [part.classes[index] for part in parts for index in part.predicted]
        return np.equal(predicted, [record["label"] for record in scenario.records])


@dataclass(frozen=True)
class Peer:
    """A learner in MOA's notation. It sees the target alone."""

    command: str
    ddm: bool = False

    def key(self, seed):
        return f"{self} {seed} {version('capymoa')}"

    def hits(self, scenario, seed):
        from benchmarks.peers_moa import hits

        moa, stream = scenario.in_moa
        learner = moa.learner(self.command, seed)
        return hits(moa.with_ddm(learner) if self.ddm else learner, stream)


def melanie(ensemble, left_out=(), **settings):
    return Ours(Learner(method=f"melanie-{ensemble}", **settings), left_out)


PAPERS_TEN = {
    "Melanie, boosting": melanie("boosting"),
    "Melanie, bagging": melanie("bagging"),
    "ARF": Peer(ARF),
    "Melanie without sources, boosting": melanie("boosting", sources=False),
    "Melanie without sources, bagging": melanie("bagging", sources=False),
    "DWM": Peer("meta.DynamicWeightedMajority -l trees.HoeffdingTree -p 1"),
    "DDM, boosting": Peer(BOOSTING, ddm=True),
    "DDM, bagging": Peer(BAGGING, ddm=True),
    "Ensemble alone, boosting": Peer(BOOSTING),
    "Ensemble alone, bagging": Peer(BAGGING),
}
APPROACHES = {"auto": Ours(Learner(method="auto")), **PAPERS_TEN}


def accuracy_curve(approach, scenario, runs):
    """Prequential accuracy after each of the target's records, as a mean over seeds."""
    hits = np.sum([_cached_hits(approach, scenario, seed) for seed in range(runs)], axis=0)
    return prequential(hits, scenario.concepts) / runs


def prequential(hits, concepts):
    """It restarts with each of that many equally long concepts, or else has a sliding window."""
    ends = np.arange(1, len(hits) + 1)
    if concepts:
        starts = (ends - 1) - (ends - 1) % (len(hits) // concepts)
    else:
        starts = np.maximum(0, ends - round(WINDOW_SHARE * len(hits)))
    totals = np.cumsum([0, *hits])
    return (totals[ends] - totals[starts]) / (ends - starts)


def _cached_hits(approach, scenario, seed):
    key = xxhash.xxh3_128_hexdigest(f"{approach.key(seed)} {scenario.digest}".encode())
    path = CACHE / f"{key}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), approach.hits(scenario, seed))
        unfinished.replace(path)
    return np.load(path)


@cache
def _our_code_digest():
    paths = sorted(path for pattern in _OUR_CODE for path in ROOT.glob(pattern))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths))
