"""Tracks which sites are connected, and collects valid answers from a quorum of them."""

import json
import logging
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from flwr.app import RecordDict

from lct_tf import files
from lct_tf.backends.sites.messages import NOTICE, Payload, fault_of
from lct_tf.backends.sites.packing import packed, unpacked
from lct_tf.backends.sites.superlink import SuperLink
from lct_tf.errors import RunError
from lct_tf.federated.attempts import require
from lct_tf.settings.sites import CoordinatorSettings
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
Check = Callable[[str, Arrays], str | None]  # Takes a site and its answer; returns any fault.


class ClientManager:
    def __init__(self, link: SuperLink, settings: CoordinatorSettings, state_file: Path) -> None:
        self.link, self.settings, self._state_file = link, settings, state_file
        self._shown: dict[str, str] = {}
        self.secure_ranges: dict[str, float] = {}  # By task, any range that had to be widened.
        self.served: set[str] = set()  # The sites that have received the final model.

    def present(self) -> list[str]:
        self.show()
        return [site for site in self.link.sites if self.link.state_of(site) == "connected"]

    def admitted(self) -> list[str]:
        return [site for site in self.link.sites if self.link.keyring.is_admitted(site)]

    def quorum(self, asked: int | None = None) -> int:
        if self.settings.quorum:
            return min(self.settings.quorum, asked or len(self.link.sites))
        return min(asked or len(self.link.sites), len(self.admitted())) // 2 + 1

    def wait(self, is_enough: Callable[[list[str]], bool], seconds: float) -> bool:
        until = time.monotonic() + seconds
        while not is_enough(self.present()):
            if time.monotonic() > until:
                return False
            time.sleep(0.05)
        return True

    def wait_for(self, needed: int, among: Collection[str]) -> list[str]:
        """Waits until `needed` of these sites are connected, and returns those that are."""

        def there() -> list[str]:
            present = self.present()
            return [site for site in among if site in present]

        if len(there()) < needed:
            _log.info("Waiting for %d sites: %s.", needed, self.summary())
        self.wait(
            lambda _: not len(there()) < needed <= len(self.admitted()), self.settings.patience
        )
        if len(sites := there()) < needed:
            raise RunError(
                f"Fewer than {needed} sites are there: {self.summary()}. The same command "
                "resumes, and may have a lower --quorum."
            )
        return sites

    def summary(self) -> str:
        return ", ".join(f"{site} is {self.link.state_of(site)}" for site in self.link.sites)

    def exchange(
        self, contents: Mapping[str, RecordDict], needed: int, seconds: float | None = None
    ) -> dict[str, RecordDict]:
        return self.link.exchange(contents, seconds or self.settings.deadline, needed, self.show)

    def ask(
        self,
        payloads: Mapping[str, Payload],
        like: Arrays,
        needed: int,
        check: Check = lambda site, arrays: None,
        seconds: float | None = None,
    ) -> dict[str, Arrays]:
        """Returns the valid answers in the order asked. Raises `Shortfall` below `needed`."""
        contents = self.exchange({s: packed(each) for s, each in payloads.items()}, needed, seconds)
        answers = {}
        for site in filter(contents.__contains__, payloads):
            payload = unpacked(contents[site])
            if fault := fault_of(payload, like) or check(site, payload.arrays):
                self.leave_out(site, fault)
            else:
                answers[site] = payload.arrays
        require(len(answers), needed)
        return answers

    def tell(self, text: str) -> None:
        notice = packed(Payload(NOTICE.name, {"text": text}))
        self.exchange(dict.fromkeys(self.present(), notice), 0, 5)

    def leave_out(self, site: str, fault: str) -> None:
        _log.warning("%s %s.", site, fault)

    def show(self, working: Collection[str] = ()) -> None:
        """Logs who has come or gone, and keeps the state file up to date."""
        states = {site: self.link.state_of(site) for site in self.link.sites}
        states |= {site: "working" for site in working if states[site] == "connected"}
        states |= dict.fromkeys(self.served, "served")
        for site, state in states.items():
            before = self._shown.get(site, "invited")
            if state != before and {state, before} != {"working", "connected"}:
                _log.info("%s is %s.", site, state.replace("working", "connected"))
        if states != self._shown:
            self._shown = states
            files.write_bytes(self._state_file, json.dumps(states, indent=2).encode())
