"""The `riverhead` command. Commands import heavy modules only when they run."""

import gc
import io
import sys

import typer

from pipeline.cli.broker import broker
from pipeline.cli.demo import demo
from pipeline.cli.evaluate import evaluate
from pipeline.cli.generate import generate
from pipeline.cli.init import init
from pipeline.cli.predictions import predictions
from pipeline.cli.replay import replay
from pipeline.cli.runtime import tune_process
from pipeline.cli.terminal import say
from pipeline.cli.transfer import transfer
from pipeline.cli.worker import worker
from pipeline.errors import UserError

USAGE_ERROR = 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def riverhead() -> None:
    """Predicts for new and drifting Kafka streams by borrowing from similar streams."""


app.command()(demo)
app.command()(init)
app.command()(evaluate)
app.command()(broker)
app.command()(worker)
app.command()(transfer)
app.add_typer(generate, name="generate")
app.command()(replay)
app.command()(predictions)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack some letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # collecting numba's objects on the way out would only delay the exit
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status of one command, whose curable failures each become one line."""
    tune_process()
    try:
        return int(app(arguments, prog_name="riverhead", standalone_mode=False) or 0)
    except UserError as error:
        say(f"error: {error}")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except typer.TyperException as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        say(f"error: {message.rstrip('.')}; see --help")
        return USAGE_ERROR
    return 1
