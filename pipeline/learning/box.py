"""Handing many arrays to a kernel can cost more than its work, so they are boxed once."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numba import typeof
from numba.core import types
from numba.experimental import structref

from pipeline.learning.arrays import Longs
from pipeline.learning.compile import Function, kernel

_BOXES_A_CALL = 16


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    contents: Any


structref.define_proxy(Box, _BoxType, ["contents"])
Calls = list[tuple[tuple[Box, ...], Longs]]


@kernel
def boxed(contents: Any) -> Box:
    return Box(contents)  # type: ignore[no-untyped-call]


def filled_up(boxes: Sequence[Box], length: int) -> tuple[Box, ...]:
    """A tuple's length is part of its type, so the first box is repeated."""
    return (*boxes, *[boxes[0]] * (length - len(boxes)))


def in_calls(boxes: Sequence[Box], tasks: Sequence[tuple[int, ...]]) -> Calls:
    """Each box has a task. Many share a call, since other threads take the interpreter at each."""
    table = np.array(tasks, np.int64)
    parts = (slice(first, first + _BOXES_A_CALL) for first in range(0, len(tasks), _BOXES_A_CALL))
    return [(filled_up(boxes[part], _BOXES_A_CALL), table[part]) for part in parts]


def monomorphic(compiled: Function) -> Function:
    """Skips numba's look at the types, which is slow for boxes. They must never change."""
    entry: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or cast(Any, compiled).compile(tuple(map(typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)
