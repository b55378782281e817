"""Tracks the phones that have joined a run, and keeps them in `phones.json` across restarts."""

import dataclasses
import hashlib
import json
import logging
import math
import secrets
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from lct_tf import files
from lct_tf.data.splits import CONFIDENCE_SHARE
from lct_tf.errors import InputError
from lct_tf.settings import SplitSettings
from lct_tf.web.refusals import Refusal

_log = logging.getLogger(__name__)

MOST_IMAGES, SILENCE_SECONDS = 2000, 25
_TURNOVER = 4  # As phones leave and others come, this many times --max_phones may join in all.
_MOST_NAMED = 5
_FORMAT_VERSION = 1
_STORED = "number", "token_hash", "class_counts", "standing", "accuracy", "model"


@dataclasses.dataclass(eq=False)
class Phone:
    number: int
    token_hash: str
    class_counts: list[int]
    standing: str = "admitted"  # Or "left" or "revoked".
    accuracy: float | None = None  # The global model's accuracy on this phone's test images.
    model: str | None = None  # The hash of the final model, once the phone has fetched it.
    refusal: str | None = None  # What was last wrong with its answers.
    scored_images: int = 0  # The images behind `accuracy`. A large phone is scored on a sample.
    last_seen: float = -math.inf

    @property
    def name(self) -> str:
        return f"Phone {self.number}"

    @property
    def is_present(self) -> bool:
        return self.standing == "admitted" and time.monotonic() - self.last_seen < SILENCE_SECONDS

    @property
    def labels(self) -> np.ndarray:
        return np.arange(len(self.class_counts)).repeat(self.class_counts)

    def touch(self) -> None:
        self.last_seen = time.monotonic()

    def rows(self, splits: SplitSettings) -> dict[str, np.ndarray]:
        """Returns each split's rows. A class's last are held out, to keep bursts together."""
        if splits.independent_splits:
            return self._independent_rows(splits)

        def share(counts: np.ndarray, fraction: float) -> np.ndarray:
            return np.minimum((fraction * counts + 0.5).astype(int), (counts - 1).clip(0))

        counts, labels = np.array(self.class_counts), self.labels
        test = share(counts, splits.test_fraction)
        spared = min(CONFIDENCE_SHARE, splits.confidence_images / max(np.sum(counts - test), 1))
        held_out = test + share(counts - test, splits.validation_fraction or spared)
        from_end = counts.cumsum()[labels] - np.arange(len(labels))
        is_test, is_held_out = from_end <= test[labels], from_end <= held_out[labels]
        masks = {"train": ~is_held_out, "validation": is_held_out & ~is_test, "test": is_test}
        return {split: np.flatnonzero(mask) for split, mask in masks.items()}

    def _independent_rows(self, splits: SplitSettings) -> dict[str, np.ndarray]:
        """Assigns each photograph its split by a secret draw, independently of the others.

        Photographs are known here only by position. With a public seed, removing one would hand
        the next a split that anyone could work out.
        """
        streams = (
            hashlib.shake_256(f"{self.token_hash} {label}".encode()).digest(4 * count)
            for label, count in enumerate(self.class_counts)
        )
        draws = np.frombuffer(b"".join(streams), "<u4") / 2**32
        test = splits.test_fraction
        places = np.digitize(draws, [test, test + (1 - test) * splits.validation_fraction])
        names = "test", "validation", "train"
        return {name: np.flatnonzero(places == place) for place, name in enumerate(names)}

    def report(self, fault: str) -> None:
        self.refusal = fault
        _log.warning("%s %s.", self.name, fault)


class Roster:
    """Lists a run's phones. The server's thread changes it, and notifies `changed`."""

    def __init__(self, path: Path, terms: dict[str, Any], most: int) -> None:
        """Loads any stored roster. The `terms` cannot change once a phone has joined."""
        self._path, self._terms, self.most = path, terms, most
        self.changed = threading.Condition()
        self.run, self.phones = secrets.token_hex(8), list[Phone]()
        if path.exists():
            self._load()
        self._by_token = {phone.token_hash: phone for phone in self.phones}

    def holder(self, token: str) -> Phone | None:
        return self._by_token.get(_hashed(token))

    def named(self, name: str) -> Phone:
        return self.phones[int(name.split()[-1]) - 1]

    def admitted(self) -> list[Phone]:
        return [phone for phone in self.phones if phone.standing == "admitted"]

    def present(self) -> list[Phone]:
        return [phone for phone in self.phones if phone.is_present]

    def join(self, token: str, class_counts: list[int]) -> Phone:
        with self.changed:
            if len(self.admitted()) >= self.most or len(self.phones) >= _TURNOVER * self.most:
                raise Refusal("full", "This run has all the phones that it takes.")
            self.phones.append(phone := Phone(len(self.phones) + 1, _hashed(token), class_counts))
            self._by_token[phone.token_hash] = phone
            phone.touch()
            self.save()
        return phone

    def dismiss(self, phone: Phone, standing: str) -> None:
        if phone.standing == "admitted":
            phone.standing = standing
            self.save()

    def save(self) -> None:
        with self.changed:
            phones = [{name: getattr(phone, name) for name in _STORED} for phone in self.phones]
            stored = {"format_version": _FORMAT_VERSION, "run": self.run, "terms": self._terms}
            files.write_json(self._path, stored | {"phones": phones}, indent=None)
            self.changed.notify_all()

    def _load(self) -> None:
        with files.reading_ours(self._path):
            stored = json.loads(self._path.read_bytes())
            if stored["format_version"] > _FORMAT_VERSION:
                raise InputError(f"{self._path} is from a newer lct-tf.")
            self.run, self.phones = stored["run"], [Phone(**each) for each in stored["phones"]]
            terms = stored["terms"]
            is_agreed = set(self._terms["answers"]) <= set(terms["answers"])
        if self.phones and not is_agreed:
            raise InputError(
                f"The phones of {self._path.parent} agreed to send less than these flags ask for. "
                "Keep the earlier flags for privacy and aggregation, or choose another --out."
            )
        if self.phones and any(terms[key] != self._terms[key] for key in ("classes", "image_size")):
            height, width = terms["image_size"]
            raise InputError(
                f"Phones have joined {self._path.parent} with images of {height}x{width} pixels "
                f"and --classes={','.join(terms['classes'])}. Keep those, or choose another --out."
            )


def listed(phones: list[Phone]) -> str:
    names = ", ".join(phone.name for phone in phones)
    return names if len(phones) <= _MOST_NAMED else f"{len(phones)} phones"


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
