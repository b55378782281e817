"""Defines `config.json`, which describes a run, and what may change when it is resumed."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf import user_code
from lct_tf.data.pixels import DEFAULT_SIDE, LARGEST_KEPT_SIDE
from lct_tf.errors import InputError
from lct_tf.models.registry import ModelSpec
from lct_tf.runs.local import WITHHELD
from lct_tf.runs.migration import records
from lct_tf.settings import DataSettings, Settings

FORMAT_VERSION = 3


@dataclasses.dataclass(frozen=True)
class RunConfig:
    settings: Settings
    given: tuple[str, ...]  # The settings that the user chose; the others were defaults.
    dataset_name: str
    data_fingerprint: str
    image_shape: tuple[int, int, int]
    class_names: tuple[str, ...]
    skipped: int  # How many files and rows were left out.
    code_fingerprint: str = ""  # A hash of the user's own model and algorithm files.
    training_images: int = 0
    architecture: str = ""  # A pre-trained model's, so that the run opens without its files.
    at_sites: bool = False  # Its images are at real sites, and its fingerprint is a random name.
    on_phones: bool = False  # Those sites are phones.
    notes: tuple[str, ...] = ()  # Warnings about its data, for the report.
    bit_depths: tuple[int, ...] = ()  # The depths that its 16-bit images were read at, if known.

    @property
    def model_spec(self) -> ModelSpec:
        if user_code.fingerprint([self.settings.model.model]) not in self.code_fingerprint:
            raise InputError(f"{self.settings.model.model} has changed since this run began.")
        return ModelSpec(
            self.settings.model, self.image_shape, len(self.class_names), self.architecture
        )

    @property
    def client_kind(self) -> str:
        return "phones" if self.on_phones else "sites"

    @property
    def starts_trained(self) -> bool:
        return bool(self.architecture or self.settings.start.start)

    @property
    def model_name(self) -> str:
        name = self.settings.model.model
        return Path(name).name if self.architecture else user_code.short(name)

    @property
    def credit(self) -> str | None:
        """Says whose pre-trained backbone the model has, and under which licence."""
        return json.loads(self.architecture or "{}").get("credit")

    @property
    def advice(self) -> str | None:
        """Suggests the photos recipe if a model trains from scratch on what may be photographs."""
        was_chosen = self.starts_trained or {"recipe", "model", "teacher"} & set(self.given)
        side, is_cut = min(self.image_shape[:2]), not self.settings.data.image_size
        if was_chosen or not (side > LARGEST_KEPT_SIDE or (is_cut and side == DEFAULT_SIDE)):
            return None
        return (
            "If these images are photographs or scans, try --recipe=photos. It starts from a small "
            "pre-trained network, and with few images is usually far more accurate."
        )

    @property
    def may_change(self) -> set[str]:
        """Names the settings that may change on resuming. A decaying rate fixes the rounds."""
        settings = self.settings
        decays = settings.schedule.ends_at_zero or settings.training.frozen_rounds
        has_end = decays or settings.method.solve_head or settings.training.qat_rounds
        length = set() if has_end or settings.scoring.keep == "better" else {"rounds"}
        scoring = {"positive_class", "personalize", "group_column", "groups", "held_out_sites"}
        return {"dataset", "labels", "partition_file", "public_start"} | scoring | length

    def scored_with(self, given: Mapping[str, Any]) -> "RunConfig":
        """Returns a copy with the given scoring options. A new group column resets the groups."""
        scoring, data = self.settings.scoring, self.settings.data
        if given.get("group_column", data.group_column) != data.group_column:
            data = dataclasses.replace(data, group_column=given["group_column"])
            scoring = dataclasses.replace(scoring, groups=None)
        scoring = scoring.pick({**vars(scoring), **given})
        settings = dataclasses.replace(self.settings, data=data, scoring=scoring)
        return dataclasses.replace(self, settings=settings)

    def defaults(self) -> dict[str, Any]:
        """Returns the settings that were not given, which a resumed run keeps across releases."""
        values = self.settings.values()
        return {name: value for name, value in values.items() if name not in self.given}

    def reads_like(self, data: DataSettings) -> bool:
        """Tells whether these settings may read the run's own images, even if they have moved."""
        old, new = vars(self.settings.data), vars(data)
        is_alike = all(old[name] in (new[name], WITHHELD) for name in old.keys() - self.may_change)
        may_be_it = os.path.isabs(data.dataset) or old["dataset"] in (data.dataset, WITHHELD)
        return is_alike and may_be_it and not self.at_sites

    def changes_to(self, other: "RunConfig") -> list[str]:
        """Lists the differences that forbid resuming this run as `other`."""
        old, new = self.settings.values(), other.settings.values()
        flags = {"rounds": f"{self.settings.round_name}s"}
        notes = {
            "rounds": " (a decay to zero, and whatever changes the last rounds, fix the length)"
        }
        changes = [
            f"--{flags.get(name, name)} was {old[name]} and is now {new[name]}{notes.get(name, '')}"
            for name in old
            if name not in self.may_change and old[name] not in (new[name], WITHHELD)
        ]
        if not changes and self.code_fingerprint != other.code_fingerprint:
            changes = ["the file of its --model or --algorithm has changed"]
        if self.data_fingerprint != other.data_fingerprint:
            if old["dataset"] not in (new["dataset"], WITHHELD):
                return [f"--dataset was {old['dataset']} and is now {new['dataset']}"]
            return changes or [f"the images or labels of {new['dataset']} have changed"]
        return changes

    def to_json(self) -> dict[str, Any]:
        fields = vars(self) | {"settings": self.settings.values()}
        return {"format_version": FORMAT_VERSION} | fields

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "RunConfig":
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"This run folder has format {stored['format_version']}, from a newer lct-tf; "
                f"this one reads up to format {FORMAT_VERSION}."
            )
        stored = records.config(stored)
        fields: dict[str, Any] = {
            field.name: tuple(value) if isinstance(value := stored[field.name], list) else value
            for field in dataclasses.fields(cls)
            if field.name in stored
        }
        fields["settings"] = Settings.pick(stored["settings"])
        return cls(**fields)
