"""Whole runs, with `serve` and `join` on threads of this process."""

import threading

import lct_tf
from tests.inline import InlineRunner
from tests.sites.hosts import until


class Serial(InlineRunner):
    """Keras and the converter cannot be used by two threads at once."""

    lock = threading.RLock()

    def __init__(self, *_, **__):
        pass

    def install(self, *arguments):
        with self.lock:
            super().install(*arguments)

    def map(self, method, calls):
        with self.lock:
            return iter(list(super().map(method, calls)))


class Threads:
    """Each site's data is `folder/data/SITE`, unless it joins with another."""

    def __init__(self, folder, pool):
        self.folder, self._pool = folder, pool
        self.serving, self.joining = {}, {}  # The options of every `serve` and every `join`.
        self.requests = []  # Each with the name of its site's --out.
        self.splits = {}  # By a site's --out: the first pixels of its training and test images.
        self.refuses = lambda out, payload: False

    def serve(self, out, sites="a,b", **options):
        options = {"patience": 100, "progress": False} | self.serving | options
        places = {"out": self.folder / out, "keys": self.folder / "keys"}
        hub = self._pool.submit(lct_tf.serve, sites=sites, **places, **options)
        until(lambda: hub.done() or (self.folder / out / "sites.json").exists())
        return hub

    def join(self, site, out=None, **options):
        places = {"dataset": self.folder / "data" / site, "out": self.folder / (out or site)}
        invitation = self.folder / "keys" / f"{site}.invitation"
        options = {"patience": 3} | places | self.joining | options
        return self._pool.submit(lct_tf.join, invitation, **options)
