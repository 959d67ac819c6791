"""The one thread that draws.

matplotlib is not thread-safe, and keeps a set of fonts for each thread. Requests wait here without taking
threads from the pool that predictions use.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_THREAD = ThreadPoolExecutor(1, "charts")


async def in_turn(draw: Callable[[], Result]) -> Result:
    """`draw` makes its own imports, as matplotlib loads slowly and an idle server does without it."""
    return await asyncio.wrap_future(_THREAD.submit(draw))
