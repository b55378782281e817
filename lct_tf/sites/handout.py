"""Getting the final model to every site, also to one that comes back later."""

import contextlib
import json
import logging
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
        if missing := self._missing():
            _log.warning(
                "The model has not reached %s. The same command waits to hand it over.",
                ", ".join(missing),
            )

    def resume(self) -> None:
        roll, model = self._roll, self._folder.arrays(self._folder.handout_file) or {}
        with contextlib.suppress(OSError, ValueError):
            states = json.loads(self._folder.sites_file.read_bytes())
            roll.served = {site for site, state in states.items() if state == "served"}
        while missing := self._missing():
            _log.info("The run is finished. Waiting to hand the model to %s.", ", ".join(missing))
            has_come = roll.wait(
                lambda there: bool(set(there) - roll.served), roll.settings.patience
            )
            if not has_come or not self._offer(model):
                break

    def _offer(self, model: Arrays) -> bool:
        terms = {"agreement": self._agreement, "forms": list(self._folder.exports())}
        letters = dict.fromkeys(self._roll.present(), Letter("finish", terms, model))
        reached = self._roll.ask(letters, {}, 0)
        self._roll.served |= reached.keys()
        self._roll.show()
        return bool(reached)

    def _missing(self) -> list[str]:
        return [site for site in self._roll.admitted() if site not in self._roll.served]
