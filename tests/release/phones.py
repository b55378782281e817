"""A coordinator in this process, and three scripted phones on threads."""

import concurrent.futures
import contextlib
import json
import re
import threading
from unittest import mock

import numpy as np

from benchmarks.phones.coordinator import free_address
from benchmarks.phones.scripted import ScriptedPhone
from tests.isolation import own_network
from tests.release.commands import flags, lct
from tests.release.datasets import threes_and_eights

# The release rounds a class of 7 and one of 8 to different numbers of test images.
_CLASS_COUNTS = [30, 7], [8, 31], [17, 22]


class _CoordinatorEndedError(Exception):
    pass


class _Phone(ScriptedPhone):
    """A phone that gives up when the coordinator has ended, instead of waiting for its return."""

    def __init__(self, link, number, side, ended):
        images, labels = threes_and_eights()
        counts, self._ended = _CLASS_COUNTS[number], ended
        own = np.concatenate([images[labels == n][number::3][: counts[n]] for n in range(2)])
        enlarged = own.repeat(side // 8, 1).repeat(side // 8, 2)
        super().__init__(link, enlarged[..., None].repeat(3, 3), counts)

    def send(self, *request):
        if self._ended.is_set():
            raise _CoordinatorEndedError
        return super().send(*request)


def run_on_phones(run, options, tokens=(), stop_after=None):
    """Serves a run to phones that join it, or that come back with their `tokens`.

    Returns the tokens, the secrets in the printed links, and the result unless the run is stopped.
    """
    ended, tokens = threading.Event(), list(tokens)
    keys = run.with_name(f"{run.name}-keys") / "phone_secrets.json"

    def take_part(address, threads):
        while not keys.exists():
            if ended.wait(0.05):
                raise _CoordinatorEndedError
        link = f"https://{address}/#invitation={json.loads(keys.read_text())['invitation']}"
        phones = [_Phone(link, n, options["image_size"], ended) for n in range(len(_CLASS_COUNTS))]
        for number, phone in enumerate(phones):
            if number == len(tokens):
                phone.join()
                tokens.append(phone.secret)
            phone.secret = tokens[number]
        return list(threads.map(_Phone.take_part, phones))

    with own_network(), _offline(), concurrent.futures.ThreadPoolExecutor(4) as threads:
        count, address = len(_CLASS_COUNTS), free_address()
        models = threads.submit(take_part, address, threads)
        serving = {"address": address, "start_at": count, "quorum": count, "out": run}
        serving |= {"patience": 60, "deadline": 120}
        try:
            served = lct(
                "serve", "--phones", *flags(options | serving), "--json", stop_after=stop_after
            )
        finally:
            ended.set()
    assert served.status == (130 if stop_after else 0), served.stderr
    links = re.findall(rf"https://{address}(/\S+)", served.stderr)
    if stop_after:
        return {"tokens": tokens, "links": links}
    assert set(models.result()) == {(run / "model_int8.tflite").read_bytes()}
    return {"tokens": tokens, "links": links, "result": json.loads(served.stdout)}


@contextlib.contextmanager
def _offline():
    """Skips the download of the browsers' runtime, and shortens the wait at the end."""
    with (
        mock.patch("lct_tf.web.pages.runtime_files", dict),
        mock.patch("lct_tf.backends.phones.handout._FAREWELL_SECONDS", 0.5),
    ):
        yield
