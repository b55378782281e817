"""Declares the options of a coordinator, of its server for phones, and of a real site."""

import dataclasses
import re
from typing import NamedTuple

from lct_tf.errors import InputError
from lct_tf.options import Options, listed_names, option

_PORT = 9092
_SITE_NAME = re.compile(r"\w[\w .-]{0,59}")
_BAD_LABEL = re.compile(r"^\.|\.\.|[^.]{64}")
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9.-]{1,253}))(?::([0-9]{1,5}))?")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str = "--address") -> "Address":
        match = _ADDRESS.fullmatch(text.strip())
        if not match or _BAD_LABEL.search(match[2] or "") or not 0 < int(match[3] or _PORT) < 2**16:
            raise InputError(f"{flag} must be HOST or HOST:PORT, not {text!r}.")
        return cls(match[1] or match[2], int(match[3] or _PORT))

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclasses.dataclass(frozen=True)
class ServerSettings(Options):
    """Server"""

    address: str = option(f"127.0.0.1:{_PORT}", "The HOST:PORT that sites or phones connect to.")
    listen: str | None = option(None, "Where to listen, if not at --address: 0.0.0.0:9092, say.")
    certificate: str | None = option(
        None, "For phones: your own certificate chain, as PEM. By default one is made."
    )
    certificate_key: str | None = option(None, "Its private key, if that is in a file of its own.")

    def addresses(self) -> tuple[Address, Address]:
        """Returns where others connect to, and where to listen."""
        address = Address.parse(self.address)
        return address, Address.parse(self.listen, "--listen") if self.listen else address


@dataclasses.dataclass(frozen=True)
class PhoneSettings(Options):
    """Phones"""

    phones: bool = option(False, "Train with phones, which join by a QR code, and not with sites.")
    max_phones: int = option(500, "The most phones that may join.", at_least=1, at_most=5000)
    start_at: int | None = option(
        None, "Start once so many phones are there. By default, start on the page.", at_least=1
    )
    goal: int | None = option(
        None, "Close a round at so many updates. By default it waits for all.", at_least=1
    )


@dataclasses.dataclass(frozen=True)
class CoordinatorSettings(Options):
    """Coordinator"""

    sites: str | None = option(None, "The sites' names, with commas. Each gets an invitation.")
    classes: str | None = option(None, "The classes, with commas, as the sites' labels spell them.")
    quorum: int | None = option(
        None, "The fewest sites or phones that make a round. By default a majority.", at_least=1
    )
    deadline: float = option(600.0, "Seconds that each has for a round.", above=0, at_most=10**7)
    patience: float = option(
        86400.0, "Seconds to wait for those that are missing.", above=0, at_most=10**7
    )
    out: str = option("runs/sites", "The run folder. With --phones, runs/phones by default.")
    keys: str | None = option(None, "The folder of keys and invitations. By default OUT-keys.")
    revoke: str | None = option(None, "Only revoke this site's invitation, also during a run.")
    invite: str | None = option(None, "Only write a new invitation for it, revoking its last.")

    def site_names(self) -> list[str]:
        names = listed_names(self.sites, "--sites", "north,south")
        if odd := [name for name in names if not _SITE_NAME.fullmatch(name)]:
            raise InputError(f"A site's name has up to 60 letters, digits and -_. not {odd[0]!r}.")
        return names

    def class_names(self) -> list[str]:
        return listed_names(self.classes, "--classes", "normal,pneumonia")


@dataclasses.dataclass(frozen=True)
class SiteSettings(Options):
    """This site"""

    out: str | None = option(None, "Gets the model and the record. By default runs/site-NAME.")
    address: str | None = option(None, "The coordinator's HOST:PORT, if not the invitation's.")
    secure_sum: bool = option(False, "Refuse to send an update other than through a secure sum.")
    consent: str | None = option(
        None,
        "What this site may send without a secure sum, with commas: feature_sums to solve the last "
        "layer, gradients for --importance=taylor. Both reveal much of a small site's images.",
    )
    unlabelled: str | None = option(
        None, "A folder of this site's images without labels, which a run that distils also uses."
    )
    code: str | None = option(
        None, "Your own copies of the run's file.py:function files, with commas, if it has any."
    )
    patience: float = option(
        86400.0, "Seconds to wait for a coordinator that is gone.", above=0, at_most=10**7
    )
    workers: int | None = option(
        None, "Cores to train on. By default all.", at_least=1, at_most=1024
    )
    resplit: bool = option(
        False, "Set aside the data's own splits, and draw new ones. Those of an earlier run stay."
    )
    earlier: str | None = option(
        None, "This site's --out in the run that this one builds on, if the site asks for it."
    )

    def consents(self, known: list[str]) -> list[str]:
        named = (self.consent or "").replace(",", " ").split()
        if unknown := [name for name in named if name not in known]:
            raise InputError(f"--consent takes {' and '.join(known)}, not {unknown[0]!r}.")
        return named
