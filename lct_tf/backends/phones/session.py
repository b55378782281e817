"""Holds the state that the training and server threads share, and describes it to phones."""

import collections
import dataclasses
import threading
from typing import Any

from lct_tf.backends.phones.disclosures import disclosures
from lct_tf.backends.phones.roster import MOST_IMAGES, Phone, Roster
from lct_tf.backends.phones.task_queue import TaskQueue
from lct_tf.export.labels import Preparation
from lct_tf.runs.config import RunConfig
from lct_tf.runs.metrics import Record
from lct_tf.web.pages import PROTOCOL, Files


def terms_of(config: RunConfig) -> dict[str, Any]:
    """Returns the classes, image size and kinds of answer that a phone agrees to on joining."""
    return {
        "classes": list(config.class_names),
        "image_size": list(config.image_shape[:2]),
        "answers": list(disclosures(config.settings.aggregation)),
    }


@dataclasses.dataclass
class Session:
    title: str
    config: RunConfig  # Until the run starts, this is a draft for placeholder data.
    roster: Roster
    has_started: bool = False
    obstacle: str | None = "No phone is here yet."  # Why the run cannot start yet.
    notice: str | None = None
    model: dict[str, str] | None = None  # The hashes of the final files.
    result: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.queue, self.files = TaskQueue(self.roster), Files()
        self.start_requested = threading.Event()
        self.history: list[Record] = []
        self.rounds_of = collections.Counter[str]()

    @property
    def state(self) -> str:
        if not self.has_started:
            return "gathering"
        is_trained = len(self.history) >= self.config.settings.method.rounds
        return "finished" if self.model else "exporting" if is_trained else "training"

    def resume(self, history: list[Record]) -> None:
        """Restores the history, and counts every phone as present until it can reconnect."""
        self.has_started, self.obstacle = True, None
        self.history, self.rounds_of = [], collections.Counter()
        for record in history:
            self.add_round(record)
        # A private round goes ahead without any answer, so it needs phones that are really there.
        for phone in () if self.config.settings.aggregation.is_private else self.roster.phones:
            phone.touch()

    def add_round(self, record: Record) -> None:
        self.rounds_of.update(record["sites"])
        self.history.append({key: record.get(key) for key in ("round", "clients", "test_accuracy")})

    def progress(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "classes": self.config.class_names,
            "state": self.state,
            "round": len(self.history),
            "rounds": self.config.settings.method.rounds if self.has_started else None,
        }

    def described_to(self, phone: Phone | None) -> dict[str, Any]:
        settings = self.config.settings
        own = phone and {
            "name": phone.name,
            "rounds": self.rounds_of[phone.name],
            "accuracy": phone.accuracy,
            "test_images": phone.scored_images or len(phone.rows(settings.splits)["test"]),
        }
        return {
            "protocol": PROTOCOL,
            "run": self.roster.run,
            **self.progress(),
            "image_size": self.config.image_shape[:2],
            "preparation": Preparation.of(self.config)._asdict(),
            "most_images": MOST_IMAGES,
            "discloses": list(disclosures(settings.aggregation).values()),
            "phone": own,
            "model": phone and self.model,
        }
