"""The demo's run: files through an embedded Kafka and a worker, watched as it goes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import BinaryIO

from pipeline.cli.local import LocalService, Readings
from pipeline.cli.results import print_table
from pipeline.cli.services import announce_compiling, announce_download, progress_bar
from pipeline.cli.terminal import is_watched, say
from pipeline.evaluation.tables import Table, headline, score_text
from pipeline.settings.config import Config
from pipeline.settings.template import write_config
from pipeline.streaming.broker import Broker
from pipeline.streaming.clients import Cluster
from pipeline.streaming.replay import CHUNK_MESSAGES, Replay
from pipeline.streaming.tail import PredictionTail
from producers.stream import Stream, read_chunks

# Long enough to watch, and for the batch consumer's first models to be of use.
_PACED_SECONDS = 20
_SCRAPE_SECONDS = 0.5
_LINE_SECONDS = 3
_TRAINING_SECONDS = 60
_VERDICTS_SHOWN = 12


def run_through_kafka(
    files: Sequence[Path],
    config: Config,
    folder: Path,
    output: Path,
    transfer: bool,
    rate: float | None,
    paced: bool,
) -> None:
    """Write what arrives on the prediction topic to `output`. Nothing is left running."""
    stream = read_chunks(files, config, CHUNK_MESSAGES)
    config_path = folder / "riverhead.toml"
    write_config(config, config_path)
    with ExitStack() as stack:
        out = stack.enter_context(output.open("wb"))
        announce_download()
        say("Starting Kafka...")
        broker = stack.enter_context(Broker(folder / "kafka"))
        say(f"Starting a worker{' and the batch consumer' if transfer else ''}...")
        announce_compiling(config)
        commands = ["worker", "transfer"] if transfer else ["worker"]
        services = [
            stack.enter_context(LocalService(command, config_path, broker.address))
            for command in commands
        ]
        cluster = Cluster(broker.address)
        replay = Replay(cluster, config, stream.records, stream.total, "demo")
        tail = stack.enter_context(PredictionTail(cluster, config))
        for service in services:
            service.wait_ready()

        watch = _Watch(stream, config, broker, services, tail, out)
        rate = rate or (stream.total / _PACED_SECONDS if paced else None)
        with watch.bars:
            for sent in replay.send((chunk.encoded() for chunk in stream), rate):
                watch.look(sent, seconds=0)
            while not watch.is_complete():
                watch.look(stream.total, seconds=0.1)
        if transfer:
            _describe_transfer(services[1])


class _Watch:
    def __init__(
        self,
        stream: Stream,
        config: Config,
        broker: Broker,
        services: list[LocalService],
        tail: PredictionTail,
        out: BinaryIO,
    ) -> None:
        self._broker, self._services, self._tail, self._out = broker, services, tail, out
        self._score = headline(config)
        self._records = stream.records.total()
        self._expected = sum(n for name, n in stream.records.items() if config.is_target(name))
        self._received = 0
        self._readings = Readings()
        self._scraped_at = self._said_at = time.monotonic()
        self.bars = progress_bar()
        self.bars.disable = not is_watched()
        self._sent_bar = self.bars.add_task("messages sent", total=stream.total)
        self._read_bar = self.bars.add_task("predictions read", total=self._expected)

    def look(self, sent: int, seconds: float) -> None:
        lines = self._tail.read(seconds)
        self._out.writelines(line + b"\n" for line in lines)
        self._received += len(lines)
        self.bars.update(self._sent_bar, completed=sent)
        self.bars.update(self._read_bar, completed=self._received)
        now = time.monotonic()
        if now - self._scraped_at > _SCRAPE_SECONDS:
            self._broker.check_running()
            self._readings, *_ = [service.readings() for service in self._services]
            self._scraped_at = now
        if now - self._said_at > _LINE_SECONDS:
            self._said_at = now
            say(f"{sent:>9,} sent {self._received:>9,} predicted   {self._scores()}".rstrip())

    def is_complete(self) -> bool:
        if self._received >= self._expected:
            return True
        total = self._readings.total
        refused = total("dead_letters_total")
        is_drained = total("records_total") + refused >= self._records and not total("lag_records")
        if refused and is_drained and self._received >= total("predictions_total"):
            say(f"{refused:,} messages were past a limit, and became dead letters.")
            return True
        return False

    def _scores(self) -> str:
        name = f"rolling_{self._score}"
        both = [self._readings.values(name, model=model) for model in ("model", "alone")]
        if not all(both):
            return ""
        helped, alone = (score_text(self._score, fmean(values)) for values in both)
        return f"recent {self._score}: {helped} with sources, {alone} without"


def _describe_transfer(service: LocalService) -> None:
    if _owes_first_model(service.readings()):
        say(f"Giving the batch consumer up to {_TRAINING_SECONDS} s to finish its first model...")
    deadline = time.monotonic() + _TRAINING_SECONDS
    while _owes_first_model(readings := service.readings()) and time.monotonic() < deadline:
        time.sleep(_SCRAPE_SECONDS)
    rounds, models = (readings.total(f"transfer_{name}_total") for name in ("rounds", "models"))
    print(f"Batch consumer: rounds {rounds:,}, models published {models:,}.\n")
    verdicts = readings.labels("transfer_source_verdict")[:_VERDICTS_SHOWN]
    if rows := [
        [labels["domain"], f"{labels['source']}: {labels['verdict']}"] for labels in verdicts
    ]:
        caption = "Its sources in the latest training, the most promising first"
        print_table(Table(caption, ["Target", "Source"], rows, lists_sources=True))


def _owes_first_model(readings: Readings) -> bool:
    is_busy = readings.total("transfer_training") or readings.total("transfer_lag_records")
    return bool(is_busy) and not readings.total("transfer_models_total")
