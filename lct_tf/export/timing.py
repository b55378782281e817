"""Measures an exported model's latency and memory on this machine."""

import contextlib
import time
from collections.abc import Callable, Sequence

import numpy as np

from lct_tf.export.interpreter import PhoneModel
from lct_tf.process_pool import Child


def median_seconds(jobs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """Returns each job's median latency. Jobs take turns, so a slow spell affects all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or not times[0]:
        for job, own in zip(jobs, times, strict=True):
            job()  # Brings its weights back into the cache.
            for _ in range(3):
                started = time.perf_counter()
                job()
                own.append(time.perf_counter() - started)
    return [float(np.median(own)) for own in times]


def inference_job(model: PhoneModel) -> Callable[[], object]:
    image = np.random.RandomState(0).randint(256, size=(1, *model.image_size, 3), dtype=np.uint8)
    return lambda: model.infer(image)


def running_costs(content: bytes, in_float32: bytes = b"") -> dict[str, float | None]:
    """Measures latency and peak memory in a new process, which holds nothing else.

    If the same model is given in float32, the two are timed in turns.
    """
    with contextlib.closing(Child("The timer", {})) as child:
        child.start(_measure, content, in_float32)
        return child.result()


def _measure(content: bytes, in_float32: bytes) -> dict[str, float | None]:
    before = _heap_bytes()
    model = PhoneModel(content)
    job = inference_job(model)
    job()  # Its memory is measured before the float32 model is loaded.
    grown = _heap_bytes() - before
    references = [inference_job(PhoneModel(in_float32))] if in_float32 else []
    times = median_seconds([job, *references], 0.2)
    return dict(zip(("latency_seconds", "float32_latency_seconds"), times, strict=False)) | {
        "peak_memory_bytes": len(content) + grown if before else None,
        "xnnpack_partitions": model.xnnpack_partitions,
    }


def _heap_bytes() -> int:
    """Returns the heap's size, or 0 without /proc. LiteRT frees nothing, so this is its peak."""
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    return 0
