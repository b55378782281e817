"""Options that are each in order, and cannot go together."""

import itertools
from collections.abc import Iterator

from lct_tf.errors import InputError
from lct_tf.settings import Settings

_PLAIN_CLIENTS = ("fedavg", "fedavgm", "fedadam")
_LARGEST_VAE_IMAGE = 64 * 64


def check_combinations(settings: Settings, image_shape: tuple[int, int, int]) -> None:
    kinds = _on_device(settings), _extra_data(settings, image_shape), _aggregation(settings)
    for problem in itertools.chain(*kinds, _privacy(settings)):
        raise InputError(problem)


def _on_device(settings: Settings) -> Iterator[str]:
    if settings.method.client_runtime != "litert":
        return
    if settings.method.algorithm not in _PLAIN_CLIENTS:
        yield f"--client_runtime=litert works only with {', '.join(_PLAIN_CLIENTS)}."
    if settings.model.head_only:
        yield "--client_runtime=litert trains the whole model, so it cannot go with --head_only."
    if settings.model.dropout:
        yield "--client_runtime=litert needs --dropout=0: LiteRT has no seeded random numbers."
    if settings.training.qat_rounds or settings.training.frozen_rounds:
        yield "--client_runtime=litert has one kind of step: no --qat_rounds or --frozen_rounds."


def _extra_data(settings: Settings, image_shape: tuple[int, int, int]) -> Iterator[str]:
    extra = settings.extra_data
    if settings.method.algorithm == "distill" and not extra.teacher:
        yield "--algorithm=distill needs a --teacher."
    if extra.teacher and (extra.top_up or extra.shared_fraction):
        yield "--teacher cannot go with --top_up or --shared_fraction: it sees own images only."
    if extra.top_up_below and not extra.top_up:
        yield "--top_up_below needs --top_up, the number of images to generate."
    if extra.top_up and image_shape[0] * image_shape[1] > _LARGEST_VAE_IMAGE:
        yield "--top_up generates images of at most 64x64 pixels. Give a smaller --image_size."
    if settings.partition.faulty_clients > (settings.partition.clients or 0):
        yield f"--faulty_clients is more than the {settings.partition.clients} clients."


def _aggregation(settings: Settings) -> Iterator[str]:
    aggregation, extra = settings.aggregation, settings.extra_data
    if aggregation.is_robust and (others := aggregation.tff_flags()):
        yield f"--aggregator needs each update as it is, so it cannot go with {others[0]}."
    if aggregation.is_robust and not aggregation.cut_of(fewest := settings.method.cohort_sizes[0]):
        yield f"--aggregator={aggregation.aggregator} would cut nothing in a round of {fewest}."
    if settings.method.algorithm == "fedrev" and settings.model.head_only:
        yield "fedrev prunes the encoders, which --head_only freezes."
    blurring = [flag for flag in aggregation.tff_flags() if flag != "--compression_bits"]
    if settings.method.algorithm == "fedrev" and blurring:
        yield f"{blurring[0]} cannot go with fedrev, whose scores dwarf its changes."
    if aggregation.secure_sum and aggregation.compression_bits:
        yield "--compression_bits decodes each update at the server, which voids --secure_sum."
    if aggregation.secure_sum and settings.method.cohort_sizes[0] < 2:
        yield "--secure_sum hides nothing in a round of one client. Raise --clients_per_round."
    promises = aggregation.promises()
    for flag, is_on, reason in (
        ("--solve_head", settings.method.solve_head, "its sums reach the server as they are"),
        ("--shared_fraction", extra.shared_fraction, "it hands clients' images around"),
        ("--importance=taylor", settings.start.importance == "taylor", "it needs bare gradients"),
        ("--top_up", extra.top_up, "its VAE is trained by plain averaging"),
    ):
        if promises and is_on:
            yield f"{flag} would void {promises[0]}: {reason}."


def _privacy(settings: Settings) -> Iterator[str]:
    aggregation = settings.aggregation
    if not aggregation.is_private:
        return
    if not aggregation.clipping_norm:
        yield "--noise_multiplier needs a --clipping_norm, which the noise is measured in."
    if len(set(settings.method.cohort_sizes)) > 1:
        yield "--noise_multiplier needs one number for --clients_per_round: the expected one."
    if settings.training.class_weights == "balanced":
        yield "--class_weights=balanced would void --noise_multiplier: it needs the class counts."
    if aggregation.compression_bits or aggregation.secure_sum:
        flag = "--secure_sum" if aggregation.secure_sum else "--compression_bits"
        yield f"{flag} would void --noise_multiplier: rounding can push an update past its norm."
