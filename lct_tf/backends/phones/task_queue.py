"""Holds the one task that is open at a time, and collects the phones' answers to it."""

import asyncio
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Callable, Collection

import numpy as np

from lct_tf.backends.phones.roster import Phone, Roster
from lct_tf.on_device.scripts import Json, Script
from lct_tf.trees import Arrays
from lct_tf.web.refusals import Refusal

_LARGEST = 1e12  # The limit on any number in an answer. Its square still fits float32.


@dataclasses.dataclass
class OpenTask:
    name: str
    round: int
    write: Callable[[Phone], Script]  # Called late, since all phones' calls could fill memory.
    check: Callable[[Phone, Arrays], str | None]
    awaited: set[Phone]
    goal: int
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    handed: dict[Phone, Script] = dataclasses.field(default_factory=dict)  # Without the calls.
    answers: dict[Phone, Arrays] = dataclasses.field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return len(self.answers) >= self.goal


class TaskQueue:
    def __init__(self, roster: Roster) -> None:
        self._changed, self.notifier = roster.changed, Notifier()
        self._open: OpenTask | None = None
        self._outcomes: dict[Phone, tuple[str, Refusal | None]] = {}  # On its last answer.

    def collect(self, open_task: OpenTask, seconds: float) -> dict[Phone, Arrays]:
        """Returns the answers at the goal, the deadline, or when no awaited phone is present."""
        deadline = time.monotonic() + seconds
        with self._changed:
            self._open = open_task
            self.notifier.notify()
            try:
                while (left := deadline - time.monotonic()) > 0 and not open_task.is_complete:
                    if not any(phone.is_present for phone in open_task.awaited):
                        break
                    self._changed.wait(min(left, 1))
            finally:
                self._open = None
        return open_task.answers

    def working(self) -> Collection[Phone]:
        with self._changed:
            return self._open.awaited & self._open.handed.keys() if self._open else ()

    def task_for(self, phone: Phone) -> Json | None:
        if not (open_task := self._open) or phone not in open_task.awaited:
            return None
        script = open_task.write(phone)
        open_task.handed[phone] = script._replace(calls=[])
        about = {"id": open_task.id, "name": open_task.name, "round": open_task.round}
        return about | {"sends": list(script.sends), "calls": script.calls}

    def answer_bytes(self, phone: Phone, task: str) -> int | None:
        """Returns the size of the expected answer, or None if it has been accepted already."""
        if (verdict := self._outcomes.get(phone)) and verdict[0] == task:
            if refusal := verdict[1]:
                raise refusal
            return None
        open_task = self._open if self._open and self._open.id == task else None
        if not open_task or phone not in open_task.handed or open_task.is_complete:
            raise Refusal("late", "That task has closed.")
        return 4 * open_task.handed[phone].answer_size

    def take(self, phone: Phone, task: str, content: bytes | None) -> None:
        """Checks and keeps an answer. None stands for one that was too long to read."""
        with self._changed:
            # The task may have closed, or a retry have come in, while this one was being read.
            if not (size := self.answer_bytes(phone, task)) or not (open_task := self._open):
                return
            open_task.awaited.remove(phone)
            self._outcomes[phone] = task, None
            self._changed.notify_all()
            try:
                open_task.answers[phone] = _checked(open_task, phone, content, size)
            except Refusal as fault:
                phone.report(str(fault))
                refusal = Refusal(fault.code, f"The answer was left out: {phone.name} {fault}.")
                self._outcomes[phone] = task, refusal
                raise refusal from None


def _checked(open_task: OpenTask, phone: Phone, content: bytes | None, size: int) -> Arrays:
    if content is None:
        raise Refusal("too_large", f"sent over the {size:,} bytes of an answer")
    if len(content) != size:
        raise Refusal("misshapen", f"sent {len(content):,} bytes, where an answer has {size:,}")
    if not np.isfinite(vector := np.frombuffer(content, "<f4")).all():
        raise Refusal("not_finite", "sent numbers that are not finite")
    if np.abs(vector).max() > _LARGEST:
        raise Refusal("absurd", "sent numbers of an absurd size")
    if fault := open_task.check(phone, answer := open_task.handed[phone].answer(vector)):
        raise Refusal("absurd", fault)
    return answer


class Notifier:
    """Wakes the requests that wait on the server's thread. Any thread may call `notify`."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._event = asyncio.Event()

    def next_event(self) -> asyncio.Event:
        """Returns the next event. Call it before looking for work, so that none is missed."""
        self._loop = asyncio.get_running_loop()
        return self._event

    def notify(self) -> None:
        if self._loop:
            with contextlib.suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._event.set()
        self._event = asyncio.Event()
