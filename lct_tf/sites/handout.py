"""Getting the final model to every site, also to one that comes back later."""

import contextlib
import json
import logging
import time
from collections.abc import Mapping
from typing import Any

from lct_tf import files
from lct_tf.runs.folder import RunFolder
from lct_tf.sites.letters import Letter
from lct_tf.sites.roll import Roll
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


class Handout:
    def __init__(self, folder: RunFolder, roll: Roll, agreement: Mapping[str, Any]) -> None:
        self._folder, self._roll, self._agreement = folder, roll, agreement

    def begin(self, model: Arrays) -> None:
        files.write_arrays(self._folder.handout_file, model)
        self._offer(model)
        self._name_the_missing()

    def resume(self) -> None:
        roll, model = self._roll, self._folder.arrays(self._folder.handout_file) or {}
        with contextlib.suppress(OSError, ValueError):
            states = json.loads(self._folder.sites_file.read_bytes())
            roll.served = {site for site, state in states.items() if state == "served"}
        if missing := self._missing():
            _log.info("The run is finished. Waiting to hand the model to %s.", ", ".join(missing))
        until = time.monotonic() + roll.settings.patience
        while self._missing() and time.monotonic() < until:
            self._offer(model)
            time.sleep(0.5)
        self._name_the_missing()

    def _offer(self, model: Arrays) -> None:
        """One site at a time, so that each is on record before it leaves."""
        terms = {"agreement": self._agreement, "forms": list(self._folder.exports())}
        for site in self._missing():
            if site in self._roll.present():
                self._roll.served |= self._roll.ask(
                    {site: Letter("finish", terms, model)}, {}, 0
                ).keys()
                self._roll.show()

    def _name_the_missing(self) -> None:
        if missing := ", ".join(self._missing()):
            _log.warning("The model has not reached %s. The same command hands it over.", missing)

    def _missing(self) -> list[str]:
        return [site for site in self._roll.admitted() if site not in self._roll.served]
