"""Faults at random moments of a replay, which must still equal `evaluate`.

python -m benchmarks.faults [--faults 100] [--seed 0] [--method auto] [--logs DIR]
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import polars as pl

from benchmarks.rig import Rig
from benchmarks.samples import differences, evaluated, sample_config, write_sample
from pipeline.streaming.broker import Broker
from producers.stream import read_chunks

CHUNK = 200
CHUNK_SECONDS = 0.5
RECORDS_A_SCENE = 15_000  # far more than is sent
# How often each scene is chosen, and how many faults it holds.
SCENES = {
    "kill": (4, 1),
    "kill_during_recovery": (1, 2),
    "pause_until_replaced": (4, 1),
    "pause_briefly": (3, 1),
    "join_and_leave": (2, 2),
    "rolling_restart": (1, 2),
    "restart_broker": (1, 1),
    "kill_broker": (1, 1),
}


class Campaign:
    """Each scene begins and ends with two workers, not always settled."""

    def __init__(self, rig, broker, path, seed):
        self.rig, self._broker, self._path = rig, broker, path
        self._random = random.Random(seed)
        self._just_sent, self._finished = Event(), Event()
        self.records_sent = 0
        self.failovers = []

    def run(self, scenes):
        self.rig.start(2)
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(self._feed)
            try:
                for number, scene in enumerate(scenes, 1):
                    assert not feeding.done(), feeding.exception() or "the data ran out"
                    getattr(self, scene)()
                    print(
                        f"{number:3}/{len(scenes)} {scene:22} {self.rig.read():8,} predictions",
                        flush=True,
                    )
            finally:
                self._finished.set()
            feeding.result()

    def kill(self):
        """Timed until the survivor has predicted records that were sent after the kill."""
        self._settle()
        self.rig.kill(self._victim())
        killed = time.monotonic()
        self._await_next_chunk()
        self._await_next_chunk()
        self._catch_up()
        self.failovers.append(time.monotonic() - killed)
        self.rig.start_worker()

    def kill_during_recovery(self):
        """The second worker dies while it takes over from the first."""
        self._settle()
        self.rig.stop(self._victim())
        time.sleep(self._random.uniform(0, 1.5))
        self.rig.kill(self.rig.workers[0])
        self.rig.start_worker()
        self.rig.start_worker()

    def pause_until_replaced(self):
        self._settle()
        victim = self._victim()
        victim.send_signal(signal.SIGSTOP)
        (other,) = (worker for worker in self.rig.workers if worker is not victim)
        everything = sum(self.rig.layout.inputs.values())
        self.rig.wait_until(lambda: len(other.partitions()) == everything)
        time.sleep(self._random.uniform(0, 1))
        victim.send_signal(signal.SIGCONT)

    def pause_briefly(self):
        """Around the session timeout, so that it may or may not have been replaced."""
        victim = self._victim()
        victim.send_signal(signal.SIGSTOP)
        time.sleep(self._random.uniform(4, 8))
        victim.send_signal(signal.SIGCONT)

    def join_and_leave(self):
        self._await_ready(self.rig.start_worker())
        self._leave()

    def rolling_restart(self):
        self._leave()
        self._await_ready(self.rig.start_worker())

    def restart_broker(self):
        self._restart(self._broker.stop)

    def kill_broker(self):
        self._restart(self._broker.kill)

    def _restart(self, end):
        self._await_ready(*self.rig.workers)  # one that cannot connect at its start gives up
        self._await_next_chunk()
        end()
        self._broker.start()

    def _leave(self):
        self._await_ready(*self.rig.workers)
        self.rig.stop(self._victim())

    def _victim(self):
        """Chosen at a moment when the workers are likely to be busy."""
        self._await_next_chunk()
        time.sleep(self._random.uniform(0, 0.15))
        return self._random.choice(self.rig.workers)

    def _await_next_chunk(self):
        self._just_sent.clear()
        assert self._just_sent.wait(180), "the replay has stopped"

    def _await_ready(self, *workers):
        self.rig.wait_until(lambda: all(worker.get("/readyz") for worker in workers))

    def _settle(self):
        self.rig.wait_until(self.rig.is_balanced)
        self._catch_up()

    def _catch_up(self):
        sent = self.records_sent
        self.rig.wait_until(lambda: self.rig.read() >= sent)

    def _feed(self):
        chunks = read_chunks([self._path], self.rig.config, CHUNK)
        for _, chunk in zip(self.rig.replaying(self._path, CHUNK), chunks, strict=True):
            self.records_sent += sum(int(batch.is_record.sum()) for batch in chunk.batches("r"))
            self._just_sent.set()
            if self._finished.wait(CHUNK_SECONDS):
                return


def run_campaign(directory, broker, scenes, seed, method="auto"):
    """How the predictions differ from `evaluate`'s, how many there are, and the failover times."""
    config = sample_config("abc", method)
    records = RECORDS_A_SCENE * (len(scenes) + 2)
    path = write_sample(directory / "sample.csv", "abcdefg", records, seed)
    with Rig(directory, broker.address, config) as rig:
        campaign = Campaign(rig, broker, path, seed)
        campaign.run(scenes)
        found = rig.predictions(campaign.records_sent)
    pl.read_csv(path).head(campaign.records_sent).write_csv(path)  # its rows are in time order
    return differences(found, evaluated(path, config)), len(found), campaign.failovers


def choose_scenes(faults, seed):
    chooser, scenes = random.Random(seed), []
    while sum(SCENES[scene][1] for scene in scenes) < faults:
        scenes += chooser.choices(list(SCENES), [weight for weight, _ in SCENES.values()])
    return scenes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--logs", type=Path, help="keep the workers' logs in this new folder")
    options = parser.parse_args()
    scenes = choose_scenes(options.faults, options.seed)
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        directory = options.logs or Path(scratch, "logs")
        directory.mkdir()
        wrong, count, failovers = run_campaign(
            directory, broker, scenes, options.seed, options.method
        )
    print(", ".join(f"{count} {scene}" for scene, count in Counter(scenes).most_common()))
    if failovers:
        print(f"After kill -9: median {np.median(failovers):.1f} s, most {max(failovers):.1f} s")
    print("\n".join(wrong) or f"{count:,} predictions: one for each record, equal to evaluate's")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
