"""Handing many arrays to a kernel can cost more than its work, so they are boxed once."""

from collections.abc import Callable
from typing import Any, cast

from numba import typeof
from numba.core import types
from numba.experimental import structref

from pipeline.learning.compile import Function, kernel


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    contents: Any


structref.define_proxy(Box, _BoxType, ["contents"])


@kernel
def boxed(contents: Any) -> Box:
    return Box(contents)  # type: ignore[no-untyped-call]


def monomorphic(compiled: Function) -> Function:
    """Skips numba's look at the types, which is slow for boxes. They must never change."""
    entry: Callable[..., Any] | None = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or cast(Any, compiled).compile(tuple(map(typeof, arguments)))
        return entry(*arguments)

    return cast(Function, call)
