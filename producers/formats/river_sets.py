"""river's classification data sets, named like `river:Phishing`."""

import contextlib
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.errors import UserError, listing
from pipeline.settings.files import Files
from producers.block import Block, loosely

PREFIX = "river:"
_ROWS_A_BLOCK = 20_000


def read_river_set(path: Path, _: Files) -> Iterator[Block]:
    examples = iter(_data_set(path.name.removeprefix(PREFIX)))
    first_row = 1
    while rows := _next_rows(path, examples):
        features = pl.from_dicts([x for x, _ in rows], infer_schema_length=None)
        labels = pl.Series("label", [y for _, y in rows])
        places = pl.int_range(first_row, first_row + len(rows), eager=True)
        yield Block(path, places, {"label": labels}, features.to_dict(), unit="row")
        first_row += len(rows)


def _next_rows(path: Path, examples: Iterator[Any]) -> list[Any]:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # river reports its downloads there
            return list(islice(examples, _ROWS_A_BLOCK))
    except OSError as error:
        raise UserError(f"river could not fetch {path} ({error}): check the network") from None


def _data_set(name: str) -> Any:
    from river import datasets

    sets = {}
    for known in datasets.__all__:
        maker = getattr(datasets, known)
        if isinstance(maker, type) and issubclass(maker, datasets.base.Dataset):
            made = maker()  # type: ignore[call-arg]
            if made.task in (datasets.base.BINARY_CLF, datasets.base.MULTI_CLF):
                sets[known] = made
    for known, made in sets.items():
        if loosely(known) == loosely(name):
            return made
    raise UserError(
        f"river has no classification set {name!r}; choose from {listing(list(sets), 40)}"
    )
