"""Has each client compute and keep the teacher's logits for its images, before distillation."""

import dataclasses
import logging

from lct_tf import files
from lct_tf.configuration.resolving import is_backbone
from lct_tf.configuration.teacher import backbone_config, teacher_view
from lct_tf.data.loading import load_dataset
from lct_tf.federated.plan import global_weights
from lct_tf.federated.tasks import teach as teaching
from lct_tf.runs.client_store import TEACHER
from lct_tf.runs.folder import RunFolder
from lct_tf.stages.helper_run import train_helper
from lct_tf.stages.run import Run

_log = logging.getLogger(__name__)


def teach(run: Run) -> None:
    """Runs the teacher at each client that lacks its logits. Resuming then needs no teacher."""
    name, folder, backend = run.config.settings.extra_data.teacher, run.folder, run.backend
    if not (name and run.has_training_left):
        return
    stored = folder.arrays(folder.taught_file)
    taught = stored["clients"].tolist() if stored else []
    if untaught := sorted(set(range(len(backend.partition.client_names))) - set(taught)):
        teacher = _with_trained_head(run) if is_backbone(name) else RunFolder(name)
        view = teacher_view(run.config, teacher)
        weights, size = global_weights(teacher.kept_checkpoint().state), run.config.image_shape[:2]
        inputs = {"weights": weights, "student_size": size, "keep_as": TEACHER}
        views = run.config.settings.extra_data.teacher_views
        count = f"{run.config.training_images * (views or 1):,}"
        _log.info("Asking the teacher about %s %s.", count, "views" if views else "images")
        backend.load(dataclasses.replace(run.job, config=view))
        answers = backend.gather(teaching.TASK, inputs, untaught, needed=0)
        taught += [client for client, _ in answers]
    run.untaught = set(untaught) - set(taught)
    for site in backend.partition.client_names[sorted(run.untaught)]:
        _log.warning("%s missed the teacher, and sits out until this command is given again.", site)
    files.write_arrays(folder.taught_file, {"clients": taught})


def _with_trained_head(run: Run) -> RunFolder:
    """Gives a pre-trained checkpoint a head for our classes, in a run at the same clients."""
    with (folder := RunFolder(run.folder.teacher_folder)).locked():
        if not folder.holds_run():
            config = backbone_config(run.config)
            if not config.at_sites:  # It takes the images at a size of its own.
                fingerprint = load_dataset(config.settings.data).fingerprint
                config = dataclasses.replace(config, data_fingerprint=fingerprint)
            folder.create(config, run.backend.partition)
        _log.info("Training the teacher's head.")
        train_helper(run.helper(folder, folder.config()))
    return folder
