"""How fast `replay` writes, with no worker running.

python -m benchmarks.replay FILE...
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.rig import scratch_broker
from benchmarks.samples import file_config
from pipeline.settings.template import write_config
from pipeline.streaming.clients import Cluster
from pipeline.streaming.replay import CHUNK_MESSAGES, Replay
from producers.stream import read_chunks

RUNS = 3  # the first also warms the broker's Java


def read_and_send(files, config, bootstrap):
    stream = read_chunks(files, config, CHUNK_MESSAGES)
    replay = Replay(Cluster(bootstrap), config, stream.records, stream.total, "benchmark")
    return max(replay.send(chunk.encoded() for chunk in stream))


def main():
    files = list(map(Path, sys.argv[1:])) or sys.exit(__doc__)
    config = file_config(files)
    with scratch_broker() as (directory, bootstrap):
        for run in range(1, RUNS + 1):
            began, cpu = time.monotonic(), time.process_time()
            count = read_and_send(files, config, bootstrap)
            seconds, cpu = time.monotonic() - began, time.process_time() - cpu
            print(
                f"run {run}: {count / seconds:,.0f} messages/s ({seconds:.2f} s, CPU {cpu:.2f} s)"
            )
        write_config(config, path := directory / "riverhead.toml")
        command = ["replay", *files, "--config", path, "--bootstrap", bootstrap]
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "pipeline", *command], check=True, capture_output=True
        )
        print(f"the whole command: {count / (time.monotonic() - began):,.0f} messages/s")


if __name__ == "__main__":
    main()
