"""Parquet, whose columns keep their own types."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from pipeline.errors import UserError
from pipeline.settings.files import Files
from producers.block import BLOCK_CELLS, Block, table_block
from producers.formats.text import open_bytes


def read_parquet(path: Path, settings: Files) -> Iterator[Block]:
    with open_bytes(path) as file, tempfile.TemporaryFile() as unpacked:
        if path.suffix.lower() == ".gz":  # Parquet is read from its end
            shutil.copyfileobj(file, unpacked)
            unpacked.seek(0)
            file = unpacked
        first_row = 1
        for frame in _frames(path, file):
            yield _block(path, frame, first_row, settings)
            first_row += len(frame)


def _frames(path: Path, file: IO[bytes]) -> Iterator[pl.DataFrame]:
    try:
        table = pl.scan_parquet(file).drop("__index_level_0__", strict=False)
        size = max(100, BLOCK_CELLS // max(1, len(table.collect_schema())))
        for start in range(0, table.select(pl.len()).collect().item(), size):
            yield table.slice(start, size).collect()
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{path} is not a whole Parquet file ({cause}): write it again") from None


def _block(path: Path, frame: pl.DataFrame, first_row: int, settings: Files) -> Block:
    columns = {cells.name: cells for cells in _leaves(frame.get_columns(), "")}
    places = pl.int_range(first_row, first_row + len(frame), eager=True)
    block = table_block(path, places, columns, settings)
    block.unit = "row"
    categories = (n for n, cells in columns.items() if cells.dtype in (pl.Categorical, pl.Enum))
    block.declared = dict.fromkeys(categories, "categorical")
    return block


def _leaves(columns: list[pl.Series], prefix: str) -> Iterator[pl.Series]:
    for cells in columns:
        if cells.dtype == pl.Struct:
            yield from _leaves(cells.struct.unnest().get_columns(), f"{prefix}{cells.name}.")
        else:
            yield cells.alias(prefix + cells.name)
