"""Configures the jobs that train a teacher's head, and that run it on the student's images."""

import dataclasses

from lct_tf.configuration.resolving import choices, with_recipe
from lct_tf.errors import InputError
from lct_tf.models.pretrained import backbones
from lct_tf.runs.config import RunConfig
from lct_tf.runs.folder import RunFolder
from lct_tf.settings import Settings


def backbone_config(student: RunConfig) -> RunConfig:
    """Configures the run that trains a pre-trained teacher's head, at the student's clients."""
    settings, teacher = student.settings, str(student.settings.extra_data.teacher)
    kind = "backbone" if backbones.is_named(teacher) else "model"
    own = {kind: teacher, "head_only": True, "seed": settings.method.seed}
    own |= {"clients_per_round": str(settings.partition.clients)} | vars(settings.aggregation)
    has_consent = settings.method.solve_head or settings.method.solve_first
    own |= {"solve_head": has_consent} if student.at_sites else {}
    _, chosen, architecture = choices(own | {"compression_bits": 0}, None)
    chosen = vars(settings.data) | vars(settings.splits) | vars(settings.partition) | chosen
    shape = chosen["image_size"], chosen["image_size"], student.image_shape[2]
    draft = dataclasses.replace(
        student,
        settings=Settings.pick(chosen),
        given=tuple(own),
        image_shape=shape,
        architecture=architecture,
    )
    return with_recipe(draft, chosen, 0, None)


def teacher_view(student: RunConfig, teacher: RunFolder) -> RunConfig:
    """Puts the teacher's model and image size in the student's configuration, if they fit."""
    theirs, (height, width, channels) = teacher.config(), student.image_shape
    if theirs.class_names != student.class_names:
        raise InputError(f"The teacher {teacher.path} knows other classes than this data has.")
    side = theirs.image_shape[0]
    if theirs.image_shape not in ((height, width, channels), (side, side, channels)):
        raise InputError(
            f"The teacher {teacher.path} takes images of {theirs.image_shape}, "
            f"and these are {student.image_shape}."
        )
    names = "image_shape", "architecture", "code_fingerprint"
    taken = {name: getattr(theirs, name) for name in names}
    settings = dataclasses.replace(student.settings, model=theirs.settings.model)
    return dataclasses.replace(student, settings=settings, **taken)
