"""Reading folders of small PNG files: time and memory, beside Keras's reader.

python -m benchmarks.reading --images=50000,500000
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

from benchmarks.memory import own_memory, peak_memory

_IMAGES = flags.DEFINE_list("images", "50000,500000", "Sizes of folder; Keras reads the first.")
_FOLDER = flags.DEFINE_string("folder", None, "Keeps the pictures here, for the next measurement.")
_REPEATS = 3

# Timed from inside, so that importing TensorFlow does not count against Keras.
_KERAS = """
import sys, time, keras
started = time.perf_counter()
for _ in keras.utils.image_dataset_from_directory(
    sys.argv[1], image_size=(32, 32), batch_size=256, shuffle=False
):
    pass
print(time.perf_counter() - started)
"""


def write_pictures(folder: Path, numbers: range) -> None:
    """Smooth random 32x32 pictures of about 2 kB, like CIFAR's, in ten classes.

    One in a hundred is a duplicate, in another class.
    """
    random = np.random.RandomState(numbers.start)
    for label in range(10):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        if number == numbers.start or number % 100:
            coarse = random.randint(256, size=(8, 8, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((32, 32)).save(folder / f"{number % 10}/{number}.png")


def run_lct_data(folder: Path, cache: str) -> tuple[float, float]:
    """Returns the seconds and the peak megabytes."""
    command = [sys.executable, "-m", "lct_experiments.data", f"--dataset={folder}"]
    with peak_memory(lambda each: own_memory(each) * (each.pid != os.getpid())) as peak:
        started = time.perf_counter()
        environment = os.environ | {"LCT_CACHE": cache}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started, peak() / 1e6


def measure(folder: Path, count: int) -> None:
    if not folder.exists():
        write_pictures(folder, range(count))
    runs = []
    for _ in range(_REPEATS):
        os.sync()
        with tempfile.TemporaryDirectory() as cache:
            runs.append([run_lct_data(folder, cache), run_lct_data(folder, cache)])
    for start, (seconds, sizes) in zip(
        ("first", "second"), np.transpose(runs, (1, 2, 0)), strict=True
    ):
        median = np.median(seconds)
        print(
            f"{count:,} images, lct data, {start} start: median {median:.1f} s of "
            f"{seconds.round(1)}, {median / count * 1e6:.0f} us a file, {max(sizes):.0f} MB"
        )


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = {int(count): Path(_FOLDER.value or scratch, count) for count in _IMAGES.value}
        for count, folder in folders.items():
            measure(folder, count)
        command = [sys.executable, "-c", _KERAS, str(folders[count := min(folders)])]
        seconds = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1]
        print(f"{count:,} images, Keras, one pass: {float(seconds):.1f} s")


if __name__ == "__main__":
    app.run(main)
