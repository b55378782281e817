"""Turns a float TFLite model into the file that ships: quantized, labelled and checksummed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lct_tf.evaluation.confidence import describe_rule
from lct_tf.export import checks, flatbuffer, quantize
from lct_tf.export.checksum import with_checksum
from lct_tf.export.interpreter import Answers, PhoneModel, output_names, passed_plain_tests
from lct_tf.export.labels import Preparation, with_labels
from lct_tf.export.ranges import numbered
from lct_tf.export.rule import views_of
from lct_tf.report.wording import rule_sentences
from lct_tf.runs.config import RunConfig
from lct_tf.trees import Arrays


class Description(NamedTuple):
    """Holds the metadata that is written into an exported file."""

    title: str
    class_names: Sequence[str]
    preparation: Preparation

    @classmethod
    def of(cls, config: RunConfig) -> "Description":
        title = f"{config.model_name} on {config.dataset_name}"
        return cls(title, config.class_names, Preparation.of(config))


def from_float(
    about: Description, form: str, content: bytes, ranges: Arrays, rule: Arrays
) -> bytes:
    outputs = output_names(form, rule)
    if form == "int8":
        content = quantize.to_int8(content, numbered(ranges), int(ranges.get(checks.FALLBACK, 0)))
    elif form == "integer":
        content = quantize.to_integer_only(content, numbered(ranges), len(outputs))
    sentences = " ".join(rule_sentences(describe_rule(rule, about.class_names), outputs))
    content = flatbuffer.finished(content, about.title, outputs, sentences)
    PhoneModel(content)  # LiteRT aborts on absurd scales, and should do that in a worker.
    return with_labels_and_checksum(about, content, rule)


def with_labels_and_checksum(about: Description, content: bytes, rule: Arrays) -> bytes:
    described = describe_rule(rule, about.class_names)
    return with_checksum(with_labels(content, about.class_names, described, about.preparation))


def checked_int8(
    convert: Callable[[Arrays], bytes],
    ranges: Arrays,
    images: np.ndarray,
    labels: np.ndarray,
    in_float: Answers,
    max_drop: float,
) -> tuple[bytes, Answers]:
    """Keeps ever more layers in float until the file is close on these images, or refuses it."""
    for fallback in range(len(checks.FALLBACKS)):
        content = convert(ranges | {checks.FALLBACK: np.array(fallback)})
        exported = PhoneModel(content).answers(images)
        if checks.is_close(counts := checks.tally(in_float, exported, labels), max_drop):
            break
    checks.check_tally("int8", counts, max_drop)
    return content, exported


def uncalibrated_rule(options: Mapping[str, Any], images: np.ndarray) -> Arrays:
    """Makes a rule with limits for `unsure`, and the plain tests that these images pass."""
    rule = {name: options.get(name, 0) for name in ("min_confidence", "unfamiliar_share")}
    rule |= {"images": 0, "scale": np.float32(1)}
    if rule["unfamiliar_share"]:
        failures = np.sum(views_of(images, [], is_grey_model=False)["plainness"] > 1, axis=0)
        rule |= {f"plain_tests/{name}": 1 for name in passed_plain_tests(failures, len(images))}
    return {path: np.asarray(each) for path, each in rule.items()}
