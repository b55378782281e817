"""Runs calls on a pool, and yields their results in the order of submission."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

# How many finished results may wait for an earlier one, for each worker. This bounds memory.
_LOOKAHEAD = 8


class Pool(Protocol):
    def __len__(self) -> int: ...

    def has_room(self) -> bool:
        """Says whether `start` would take a call now. It must while no call is running."""

    def start(self, number: int, call: tuple[Any, ...]) -> None:
        """Starts `call`, which is a function followed by its arguments."""

    def finish(self) -> tuple[int, Any]:
        """Waits for any running call, and gives its number and result."""


def in_order(pool: Pool, calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    waiting = iter(calls)
    finished: dict[int, Any] = {}
    started = due = 0
    while True:
        while pool.has_room() and len(finished) < _LOOKAHEAD * len(pool):
            if (call := next(waiting, None)) is None:
                break
            pool.start(started, call)
            started += 1
        if due in finished:
            yield finished.pop(due)
            due += 1
        elif due < started:
            number, finished[number] = pool.finish()
        else:
            return
