"""Pictures through Kafka, with `riverhead transfer` running and without.

    python -m benchmarks.transfer_stream

The 8x8 digits are the target, and part of mnist comes first as its source.
"""

import argparse
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.rig import ROOT, Rig
from benchmarks.study_cases import arrays, shuffled_rows
from pipeline.settings.file import load_config
from pipeline.settings.template import write_config
from pipeline.streaming.broker import Broker

AIM = 0.25


def riverhead(*arguments):
    command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
    subprocess.run(command, check=True, cwd=ROOT, capture_output=True)


def write_pictures(directory, name, count):
    rows = shuffled_rows(name, 0)[:count]
    np.savez(
        path := directory / f"{name}.npz", x=arrays(name)["x"][rows], y=arrays(name)["y"][rows]
    )
    return path


def second_half_error(directory, bootstrap, files, rate=None):
    """Of the last file's predictions. With a rate, the batch consumer runs too."""
    path = directory / f"{uuid.uuid4().hex[:8]}.toml"
    riverhead("init", *files, "--target", files[-1].stem, "--config", path)
    write_config(config := replace(load_config(path), prefix=path.stem), path)
    labels = np.load(files[-1])["y"].astype(str)
    with Rig(directory, bootstrap, config) as rig:
        rig.start()
        consumer = rig.start_worker("transfer") if rate else None
        rig.wait_until(rig.is_balanced)
        pace = ["--rate", rate] if rate else []
        riverhead("replay", *files, "--config", path, "--bootstrap", bootstrap, *pace)
        said = np.array([one["prediction"] for one in rig.predictions(len(labels))])
        models = int(consumer.total("transfer_models_total")) if consumer else 0
    return float(np.mean((said != labels)[len(labels) // 2 :])), models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=20, help="messages a second")
    rate = parser.parse_args().rate
    with tempfile.TemporaryDirectory() as name, Broker(Path(name, "kafka")) as broker:
        directory = Path(name)
        files = [write_pictures(directory, *cut) for cut in (("mnist", 1000), ("digits8", 1797))]
        without, _ = second_half_error(directory, broker.address, files)
        with_transfer, models = second_half_error(directory, broker.address, files, rate)
    fall = 1 - with_transfer / without
    print(
        f"Error over the second half: {without:.1%} without, {with_transfer:.1%} with {models} "
        f"transfer models; {fall:.0%} lower ({AIM:.0%}: {'met' if fall >= AIM else 'NOT MET'})"
    )


if __name__ == "__main__":
    main()
