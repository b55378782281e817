"""Builds the description of a run that the sites receive, and must agree to."""

import dataclasses
import functools
import importlib.metadata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lct_tf import __version__, user_code
from lct_tf.federated.job import Job
from lct_tf.runs.config import FORMAT_VERSION, RunConfig
from lct_tf.settings import AT_EACH_SITE


def data_terms(config: RunConfig) -> dict[str, Any]:
    values = config.settings.values()
    names = "image_size", "max_crop", *AT_EACH_SITE, "seed", "secure_sum"
    return {name: values[name] for name in names} | {
        "is_private": config.settings.aggregation.privacy_flag is not None,
        "classes": list(config.class_names),
        "versions": versions(),
    }


def agreement(job: Job, terms: Mapping[str, Any]) -> dict[str, Any]:
    """Describes a job to the sites, without this computer's paths or notes on other sites."""
    config, values = job.config, job.config.settings.values()
    stored = dataclasses.replace(config, notes=()).to_json()
    stored["settings"] |= {flag: user_code.short(values[flag]) for flag in user_code.FLAGS}
    stored["settings"] |= {"model": config.model_name, "start": None, "teacher": None}
    stored["settings"]["backbone"] = values["backbone"] and Path(values["backbone"]).name
    return {
        "config": stored,
        "data": terms,
        "class_shares": job.class_shares,
        "widths": job.widths,
        "code": {flag: user_code.fingerprint([values[flag]]) for flag in user_code.FLAGS},
    }


@functools.cache
def versions() -> str:
    """Returns the versions that must match at both ends, since each converts the model itself."""
    names = "tensorflow", "tensorflow_cpu"
    found = (each for name in names for each in importlib.metadata.distributions(name=name))
    tensorflow = next(found).version.rpartition(".")[0]
    return f"lct-tf {__version__} (format {FORMAT_VERSION}) with TensorFlow {tensorflow}"
