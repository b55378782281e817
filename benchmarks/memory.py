"""Peak memory of this process and all below it."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import psutil


def own_memory(process: psutil.Process) -> int:
    """Resident memory that is not mapped from a file."""
    memory = process.memory_info()
    return memory.rss - memory.shared


@contextlib.contextmanager
def peak_memory(
    of: Callable[[psutil.Process], int] = lambda process: process.memory_info().rss,
) -> Iterator[Callable[[], int]]:
    """Samples the sum five times a second, and yields a function that gives the peak in bytes."""
    peak = 0
    finished = threading.Event()

    def sample() -> None:
        nonlocal peak
        while not finished.wait(0.2):
            with contextlib.suppress(psutil.Error):
                main = psutil.Process()
                peak = max(peak, sum(map(of, [main, *main.children(recursive=True)])))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield lambda: peak
    finally:
        finished.set()
        sampler.join()
