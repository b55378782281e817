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


def run_lct_data(folder: Path, cache: Path) -> str:
    command = [sys.executable, "-m", "lct_experiments.data", f"--dataset={folder}"]
    with peak_memory(lambda each: own_memory(each) * (each.pid != os.getpid())) as peak:
        started = time.perf_counter()
        environment = os.environ | {"LCT_CACHE": str(cache)}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return f"{time.perf_counter() - started:.1f} s, {peak() / 1e6:.0f} MB"


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache, written = Path(scratch, "pictures"), Path(scratch, "cache"), 0
        for count in sorted(map(int, _IMAGES.value)):
            write_pictures(folder, range(written, count))
            for file in folder.glob("*/*"):  # Or whoever reads first pays for everyone.
                file.read_bytes()
            os.sync()
            print(f"{count:,} images, lct data, first start: {run_lct_data(folder, cache)}")
            print(f"{count:,} images, lct data, second start: {run_lct_data(folder, cache)}")
            if not written:
                command = [sys.executable, "-c", _KERAS, str(folder)]
                seconds = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1]
                print(f"{count:,} images, Keras, one pass: {float(seconds):.1f} s")
            written = count


if __name__ == "__main__":
    app.run(main)
