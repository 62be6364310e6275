"""What the commands that talk to Kafka share."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pipeline.cli.terminal import say
from pipeline.settings.config import Config

if TYPE_CHECKING:
    from rich.progress import Progress


def interrupt_on_signals() -> None:
    """Treat SIGTERM like Ctrl-C, so that either unwinds the stack and cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


@contextmanager
def until_stopped() -> Iterator[None]:
    """For a command whose normal end is Ctrl-C or SIGTERM."""
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        yield


def start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("pipeline").setLevel(logging.INFO)
    # They report each ordinary rebalance and retry as a warning or an error.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    for name in "faust", "pipeline.streaming.worker.seam":
        logging.getLogger(name).setLevel(logging.ERROR)


def announce_download() -> None:
    from pipeline.streaming.broker import KAFKA_VERSION, is_fetched

    if not is_fetched():
        say(f"Fetching Apache Kafka {KAFKA_VERSION} (44 MB, once)...")


def announce_compiling(config: Config) -> None:
    from pipeline.learning.compile import COMPILING, is_compiled

    if not is_compiled(config.learner.method.partition("-")[0]):
        say(COMPILING)


def progress_bar() -> "Progress":
    """On standard error. A task's description is shown as plain text."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,}/{task.total:,}"),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
    )
