"""Models as Keras objects, and what they cost."""

import os
from typing import TYPE_CHECKING, Any

from lct_tf import quiet
from lct_tf.models.registry import MODELS, ModelSpec, check_model_name
from lct_tf.options import accept
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import MODEL_OPTIONS, ModelSettings, ShapeSettings

if TYPE_CHECKING:
    import keras


def build_model(model: str = ModelSettings.model, **options: Any) -> "keras.Model":
    """An untrained model from pixels of 0 to 255 to logits. Options are flags of `lct models`."""
    given = accept(options | {"model": model}, MODEL_OPTIONS)
    shape = ShapeSettings.pick(given)
    check_model_name(model)
    image_shape = shape.image_size, shape.image_size, shape.channels
    spec = ModelSpec(ModelSettings.pick(given), image_shape, shape.classes)
    quiet.import_tensorflow()
    with quiet.muted_stderr():  # The first variable makes TensorFlow look for devices.
        return spec.build()


def list_models(model: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """The `name`, `parameters` and `macs` of every model, or of the one named."""
    built = {name: build_model(name, **options) for name in ([model] if model else MODELS)}
    from lct_tf.models.cost import count_macs, count_parameters

    return [
        {"name": name, "parameters": count_parameters(each), "macs": count_macs(each)}
        for name, each in built.items()
    ]


def load_model(run: str | os.PathLike[str]) -> "keras.Model":
    """The float model that a run keeps, whichever stack trained it."""
    folder = RunFolder(run)
    spec, checkpoint = folder.config().model_spec, folder.kept_checkpoint()
    quiet.import_tensorflow()
    from lct_tf.federated.plan import global_weights
    from lct_tf.models.network import Network

    weights = global_weights(checkpoint.state)
    network = Network(spec.fitted_to(weights).build())
    network.load(weights)
    return network.model
