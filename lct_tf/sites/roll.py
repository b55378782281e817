"""The coordinator's view of its sites: who is there, and getting sound answers from enough."""

import json
import logging
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

from flwr.app import RecordDict

from lct_tf import files
from lct_tf.errors import RunError
from lct_tf.settings.sites import CoordinatorSettings
from lct_tf.sites.letters import Letter, fault_of
from lct_tf.sites.packing import packed, unpacked
from lct_tf.sites.superlink import SuperLink
from lct_tf.trees import Arrays

_log = logging.getLogger(__name__)
Value = TypeVar("Value")
Check = Callable[[str, Arrays], str | None]  # From a site and its answer to what is wrong with it.

_ATTEMPTS = 3


class Shortfall(Exception):
    """An attempt came to nothing, and another may do better."""


class Roll:
    def __init__(self, link: SuperLink, settings: CoordinatorSettings, state_file: Path) -> None:
        self.link, self.settings, self._state_file = link, settings, state_file
        self._shown: dict[str, str] = {}
        self.secure_range = 64.0  # It widens where an update needs that.
        self.served: set[str] = set()  # Those that have got the final model.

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

    def gather(self, needed: int) -> list[str]:
        if len(self.present()) < needed:
            _log.info("Waiting for %d sites: %s.", needed, self.roll_call())
        self.wait(
            lambda present: not len(present) < needed <= len(self.admitted()),
            self.settings.patience,
        )
        if len(self.present()) < needed:
            raise RunError(
                f"Fewer than {needed} sites are there: {self.roll_call()}. The same command "
                "resumes, and may have a lower --quorum."
            )
        return self.present()

    def roll_call(self) -> str:
        return ", ".join(f"{site} is {self.link.state_of(site)}" for site in self.link.sites)

    def exchange(
        self, contents: Mapping[str, RecordDict], needed: int, seconds: float | None = None
    ) -> dict[str, RecordDict]:
        return self.link.exchange(contents, seconds or self.settings.deadline, needed, self.show)

    def ask(
        self,
        letters: Mapping[str, Letter],
        like: Arrays,
        needed: int,
        check: Check = lambda site, arrays: None,
        seconds: float | None = None,
    ) -> dict[str, Arrays]:
        """The sound answers, in the order asked; at least `needed` of them."""
        contents = self.exchange({s: packed(each) for s, each in letters.items()}, needed, seconds)
        answers = {}
        for site in filter(contents.__contains__, letters):
            letter = unpacked(contents[site])
            if fault := fault_of(letter, like) or check(site, letter.arrays):
                self.leave_out(site, fault)
            else:
                answers[site] = letter.arrays
        require(answers, needed)
        return answers

    def ask_all(
        self, letter: Letter, like: Arrays, check: Check = lambda site, arrays: None
    ) -> dict[str, Arrays]:
        def attempt() -> dict[str, Arrays]:
            sites = self.gather(self.quorum())
            return self.ask(dict.fromkeys(sites, letter), like, self.quorum(), check)

        return persist(f"The request to {letter.kind}", attempt)

    def tell(self, text: str) -> None:
        notice = packed(Letter("notice", {"text": text}))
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


def require(answers: Collection[str], needed: int) -> None:
    if len(answers) < needed:
        raise Shortfall(f"{len(answers)} of the {needed} sites that it needs gave a sound answer")


def persist(task: str, attempt: Callable[[], Value]) -> Value:
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except Shortfall as error:
            _log.warning("%s came to nothing: %s.", task, why := error)
    raise RunError(f"{task} failed {_ATTEMPTS} times: {why}. Every finished round is kept.")
