"""Writes each round's numbers as TensorBoard scalars."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lct_tf import files, quiet
from lct_tf.runs.metrics import Record


@contextlib.contextmanager
def scalars(folder: Path, earlier: Iterable[Record]) -> Iterator[Callable[[Record], None]]:
    """Yields a writer of records. It first rewrites `earlier`, so no round appears twice."""
    quiet.import_tensorflow()
    import tensorflow as tf
    from tensorflow.core.util.event_pb2 import Event

    with files.writing(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}")) as writer:

        def write(record: Record) -> None:
            values = [
                {"tag": name, "simple_value": each}
                for name, each in record.items()
                if isinstance(each, int | float) and name != "round"
            ]
            event = Event(wall_time=time.time(), step=record["round"], summary={"value": values})
            writer.write(event.SerializeToString())
            writer.flush()

        for record in earlier:
            write(record)
        yield write
