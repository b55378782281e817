"""Exports a Keras model that was trained outside a run, such as by a TFF process of one's own."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lct_tf import files, quiet
from lct_tf.data.sources.in_memory import arrays_of
from lct_tf.errors import InputError
from lct_tf.export import ranges
from lct_tf.export.golden import golden_cases
from lct_tf.export.labels import Preparation
from lct_tf.federated.sampling import CALIBRATION_IMAGES
from lct_tf.federated.tasks.score import answers_of
from lct_tf.options import accept
from lct_tf.settings import DataSettings, ExportSettings
from lct_tf.stages.rule_options import USUAL_LIMITS

if TYPE_CHECKING:
    import keras


def export_model(
    model: "keras.Model",
    dataset: Any,
    path: str | os.PathLike[str],
    class_names: Sequence[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Writes a model from 0-255 pixels to logits as an int8 file, once that has passed its check.

    A few images of `dataset`, a `tf.data.Dataset` or a `ClientData`, give the int8 ranges, and all
    of them check the file in LiteRT. The options are `int8_calibration` and `max_int8_drop`.
    """
    given = accept(options, ExportSettings.only("int8_calibration", "max_int8_drop"))
    settings = ExportSettings(**given)
    file, classes = files.destination(path, ".tflite"), model.output_shape[-1]
    names = list(map(str, range(classes) if class_names is None else class_names))
    images, labels = arrays_of(dataset, tuple(model.input_shape[1:]))
    if len(names) != classes or not 0 <= labels.min() <= labels.max() < classes:
        raise InputError(
            f"The model has {classes} classes, but there are {len(names)} names, and labels from "
            f"{labels.min()} to {labels.max()}."
        )
    quiet.import_tensorflow()
    from lct_tf.export.convert import to_float_model
    from lct_tf.federated import finishing

    sample = images[np.random.RandomState(0).permutation(len(images))[:CALIBRATION_IMAGES]]
    about = finishing.Description(model.name, names, Preparation(DataSettings.max_crop))
    in_float = answers_of(model.predict(images, batch_size=256, verbose=0), {})
    rule = finishing.uncalibrated_rule(USUAL_LIMITS, sample)
    with quiet.muted_stderr():
        float_model = to_float_model(model, rule=rule)
        content, exported = finishing.checked_int8(
            lambda found: finishing.from_float(about, "int8", float_model, found, rule),
            ranges.of_images(float_model, settings.int8_calibration or "minmax", sample),
            *(images, labels, in_float, settings.max_int8_drop),
        )
    files.write_bytes(file, content, files.SHARED)
    files.write_json(file.with_suffix(".golden.json"), golden_cases(content), None, files.SHARED)
    return {
        "model_file": str(file),
        "float_accuracy": float(np.mean(in_float.chosen == labels)),
        "int8_accuracy": float(np.mean(exported.chosen == labels)),
        "int8_bytes": len(content),
    }
