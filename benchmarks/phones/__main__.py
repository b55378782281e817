"""What a round of many phones costs the coordinator, in memory and in its processor's time.

    python -m benchmarks.phones --count=500 [--recipe=photos]

Each phone has its own connection, uploads every answer, and fetches the files that it lacks. Like
the page, it keeps models, and the last task's weights. All hold the same made-up images, so one of
them computes an answer and the others send it too.
"""

import concurrent.futures
import contextlib
import json
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from absl import app, flags

from benchmarks.phones.coordinator import Serving
from benchmarks.phones.scripted import ScriptedPhone
from lct_tf.data.drawing import made_up_photographs
from lct_tf.on_device.scripts import Json
from lct_tf.runs.folder import RunFolder

_COUNT = flags.DEFINE_integer("count", 500, "Phones, all of which take part in every round.")
_RECIPE = flags.DEFINE_string("recipe", "fast", "As for lct serve.")

_CLASSES, _EACH, _ROUNDS = 5, 8, 6
_FIRST_TIMED = 3  # Before it, files are converted and fetched.


class _Crowd:
    def __init__(self, serving: Serving) -> None:
        self._serving, self._lock = serving, threading.Lock()
        self._answers: dict[tuple[str, int], np.ndarray] = {}
        about = json.loads(ScriptedPhone(serving.link, np.zeros(0), []).request("GET", "/v1/run"))
        height, width = about["image_size"]
        self._images = made_up_photographs(_CLASSES * _EACH, (height, width, 3))
        self._computing = self._phone()
        self.starts: dict[int, tuple[float, float]] = {}  # By round: the clock, and CPU time.

    def take_part(self, _: int) -> None:
        phone, models, last_files = self._phone(), set[str](), set[str]()
        phone.join()

        def work(task: Json) -> None:
            nonlocal last_files
            if task["name"] == "train" and task["round"] not in self.starts:
                self.starts.setdefault(task["round"], (time.monotonic(), self._cpu_seconds()))
            sources = (source for call in task["calls"] for source in call["inputs"].values())
            files = {source["file"] for source in sources if "file" in source}
            needed = files | {call["model"] for call in task["calls"]}
            for name in needed - models - last_files:
                phone.fetch(name)
            models.update(needed - files)
            last_files = files
            phone.answer(task, self._answer(phone, task))

        phone.take_part(work)

    def processes(self) -> list[psutil.Process]:
        return [self._serving.process, *self._serving.process.children(recursive=True)]

    def _phone(self) -> ScriptedPhone:
        return ScriptedPhone(self._serving.link, self._images, [_EACH] * _CLASSES)

    def _answer(self, phone: ScriptedPhone, task: Json) -> np.ndarray:
        with self._lock:
            if (key := (task["id"], len(task["calls"]))) not in self._answers:
                self._computing.secret = phone.secret
                self._answers[key] = self._computing.perform(task)
            return self._answers[key]

    def _cpu_seconds(self) -> float:
        return sum(self._serving.process.cpu_times()[:4]) + sum(
            sum(child.cpu_times()[:2]) for child in self.processes()[1:]
        )


def main(_: list[str]) -> None:
    count, peaks = _COUNT.value, {"pss": 0, "rss": 0}
    options = {"recipe": _RECIPE.value, "rounds": _ROUNDS, "evaluate_every": 1}
    options |= {"algorithm": "muon"} if _RECIPE.value == "fast" else {}  # As in a longer run.
    options |= {"classes": ",".join("abcde"), "start_at": count, "max_phones": count}
    options |= {
        "max_int8_drop": 1
    }  # Made-up images with arbitrary labels have no accuracy to keep.
    with (
        tempfile.TemporaryDirectory() as folder,
        Serving(out=(out := Path(folder, "run")), **options) as serving,
        concurrent.futures.ThreadPoolExecutor(count) as threads,
    ):
        crowd = _Crowd(serving)
        phones = [threads.submit(crowd.take_part, n) for n in range(count)]
        while concurrent.futures.wait(phones, 0.2).not_done:
            with contextlib.suppress(psutil.Error):
                held = [each.memory_full_info() for each in crowd.processes()]
                peaks = {k: max(peaks[k], sum(getattr(m, k) for m in held)) for k in peaks}
        serving.wait(60)
        print(serving.said, file=sys.stderr)
        for phone in phones:
            phone.result()
        counted = [record["clients"] for record in RunFolder(out).history()]
    seconds, cpu = np.subtract(crowd.starts[_ROUNDS], crowd.starts[_FIRST_TIMED])
    rounds = _ROUNDS - _FIRST_TIMED
    print(f"Updates in each round: {counted}")
    print(f"A round and its evaluation: {seconds / rounds:.1f} s")
    print(f"The coordinator's CPU for each update: {1000 * cpu / rounds / count:.1f} ms")
    print(f"Its peak memory with its children: {peaks['pss'] / 1e9:.2f} GB PSS, ", end="")
    print(f"{peaks['rss'] / 1e9:.2f} GB of summed RSS")


if __name__ == "__main__":
    app.run(main)
