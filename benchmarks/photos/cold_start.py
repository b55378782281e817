"""The time and memory of `lct federate`, from an empty cache to the checked file.

    python -m benchmarks.photos.cold_start -- --dataset=DATA/flowers_all --recipe=photos --head_only

Memory is summed over all processes, with each page that they share counted once.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app

from benchmarks.memory import peak_memory


def main(arguments: list[str]) -> None:
    lct = Path(sys.executable).with_name("lct")
    with (
        tempfile.TemporaryDirectory() as scratch,
        peak_memory(lambda process: process.memory_full_info().pss) as peak,
    ):
        started, environment = time.perf_counter(), os.environ | {"LCT_CACHE": f"{scratch}/cache"}
        command = [str(lct), "federate", *arguments[1:], f"--out={scratch}/run"]
        subprocess.run(command, env=environment, check=True)
        print(f"{time.perf_counter() - started:.1f} s, {peak() / 1e9:.2f} GB")


if __name__ == "__main__":
    app.run(main)
