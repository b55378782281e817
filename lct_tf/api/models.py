"""Builds and loads Keras models, and counts their parameters and MACs."""

import json
import os
from typing import TYPE_CHECKING, Any

from lct_tf import quiet
from lct_tf.models.pretrained.architectures import describe
from lct_tf.models.pretrained.backbones import IMAGE_SIZE, read_backbone
from lct_tf.models.pretrained.files import read_tensors
from lct_tf.models.pretrained.fitting import fitted, head_size
from lct_tf.models.pretrained.origin import architecture_of
from lct_tf.models.registry import (
    MODELS,
    PHOTO_MODELS,
    ModelSpec,
    check_model_name,
    is_pretrained,
    stored_costs,
)
from lct_tf.options import accept
from lct_tf.recipes.photos import DEFAULT_BACKBONE, PHOTO_MODEL
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import MODEL_OPTIONS, ModelSettings, ShapeSettings

if TYPE_CHECKING:
    import keras


def build_model(model: str = ModelSettings.model, **options: Any) -> "keras.Model":
    """Builds a model from pixels of 0 to 255 to logits. Options are flags of `lct models`.

    It is untrained, unless it is a checkpoint. That keeps its own head if `classes` is not given.
    `lct-photos` has the weights of its `backbone`, and a head of zeros.
    """
    given, tensors, architecture = accept(options | {"model": model}, MODEL_OPTIONS), {}, ""
    if given.get("backbone") or given["model"] in PHOTO_MODELS:
        return _with_backbone({"backbone": DEFAULT_BACKBONE, "image_size": IMAGE_SIZE} | given)
    if is_pretrained(model := given["model"]):
        architecture, tensors = describe(model), read_tensors(model)
        own = {"image_size": json.loads(architecture)["image_size"], "classes": head_size(tensors)}
        keeps_head = "classes" not in given and bool(own["classes"])
        given = accept(own, MODEL_OPTIONS) | given
    else:
        check_model_name(model)
    built = _built(given, architecture)
    if architecture:
        from lct_tf.models.network import Network

        network = Network(built)
        network.load(fitted(model, tensors, network.arrays(), keeps_head))
    return built


def _with_backbone(given: dict[str, Any]) -> "keras.Model":
    built = _built(given, architecture_of(given["model"], given["backbone"]))
    from lct_tf.models.lct_photos import take_backbone

    take_backbone(built, read_backbone(given["backbone"]))
    return built


def _built(given: dict[str, Any], architecture: str) -> "keras.Model":
    shape = ShapeSettings.pick(given)
    image_shape = shape.image_size, shape.image_size, shape.channels
    quiet.import_tensorflow()
    spec = ModelSpec(ModelSettings.pick(given), image_shape, shape.classes, architecture)
    with quiet.muted_stderr():  # The first variable makes TensorFlow look for devices.
        return spec.build()


def list_models(model: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """Returns the `name`, `parameters` and `macs` of every built-in model, or of the one named."""
    given = accept(options, MODEL_OPTIONS)
    is_default = all(given.get(each.name, each.default) == each.default for each in MODEL_OPTIONS)
    stored, rows = stored_costs() if is_default else {}, []
    model = model or (PHOTO_MODEL if given.get("backbone") else None)
    for name in [model] if model else MODELS:
        parameters, macs = stored.get(str(name)) or _count_costs(build_model(name, **given))
        rows.append({"name": name, "parameters": parameters, "macs": macs})
    return rows


def _count_costs(model: "keras.Model") -> tuple[int, int]:
    from lct_tf.models.cost import count_macs, count_parameters

    return count_parameters(model), count_macs(model)


def load_model(run: str | os.PathLike[str]) -> "keras.Model":
    """Loads the float model that a run kept, whichever stack trained it."""
    folder = RunFolder(run)
    spec, checkpoint = folder.config().model_spec, folder.kept_checkpoint()
    quiet.import_tensorflow()
    from lct_tf.federated.plan import global_weights
    from lct_tf.models.network import Network

    weights = global_weights(checkpoint.state)
    network = Network(spec.fitted_to(weights).build())
    network.load(weights)
    return network.model
