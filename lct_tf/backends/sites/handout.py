"""Sends the final model to every site, including one that reconnects later."""

import contextlib
import json
import logging
import time
from collections.abc import Mapping
from typing import Any

from lct_tf import files
from lct_tf.backends.sites.client_manager import ClientManager
from lct_tf.backends.sites.messages import FINISH, Payload
from lct_tf.runs.contributions import contributions
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import CoordinatorSettings
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)


class Handout:
    def __init__(
        self, folder: RunFolder, manager: ClientManager, agreement: Mapping[str, Any]
    ) -> None:
        self._folder, self._manager, self._agreement = folder, manager, agreement
        # A site that is too slow for a short --deadline should still get the model.
        self._seconds = max(manager.settings.deadline, CoordinatorSettings.deadline)

    def begin(self, model: Arrays) -> None:
        files.write_arrays(self._folder.handout_file, model)
        self._offer(model, self._missing())
        link = self._manager.link
        if late := [site for site in self._missing() if link.state_of(site) == "late"]:
            _log.info("Waiting to hand the model to %s.", ", ".join(late))
        self._manager.wait(lambda _: "late" not in map(link.state_of, late), self._seconds)
        self._offer(model, late)
        self._warn_of_missing()

    def resume(self) -> None:
        manager, model = self._manager, self._folder.arrays(self._folder.handout_file) or {}
        with contextlib.suppress(OSError, ValueError):
            states = json.loads(self._folder.sites_file.read_bytes())
            manager.served = {site for site, state in states.items() if state == "served"}
        if missing := self._missing():
            _log.info("The run is finished. Waiting to hand the model to %s.", ", ".join(missing))
        until = time.monotonic() + manager.settings.patience
        while self._missing() and time.monotonic() < until:
            self._offer(model, self._missing())
            time.sleep(0.5)
        self._warn_of_missing()

    def _offer(self, model: Arrays, sites: list[str]) -> None:
        """Sends the model to one site at a time, recording each before it disconnects."""
        manager = self._manager
        terms = {"agreement": self._agreement, "forms": list(self._folder.exports())}
        if privacy := self._folder.privacy():
            terms["privacy"] = {key: privacy[key] for key in ("epsilon", "delta", "unit")}
        for site in sites:
            if site in manager.present():
                payload = Payload(FINISH.name, terms | {"counted": self._counted(site)}, model)
                manager.served |= manager.ask({site: payload}, {}, 0, seconds=self._seconds).keys()
                manager.show()

    def _counted(self, site: str) -> dict[str, int]:
        """Returns this site's share in the model and its scores, and nothing on other sites."""
        rounds = (self._folder.result() or {})["kept_round"]
        every = contributions(self._folder, rounds, self._folder.scores()) or []
        [own] = (each for each in every if each.pop("site") == site)
        return own | {"of_rounds": rounds}

    def _warn_of_missing(self) -> None:
        if missing := ", ".join(self._missing()):
            _log.warning("The model has not reached %s. The same command hands it over.", missing)

    def _missing(self) -> list[str]:
        return [site for site in self._manager.admitted() if site not in self._manager.served]
