"""Options that are each in order, and cannot go together."""

from collections.abc import Iterator

from lct_tf.errors import InputError
from lct_tf.settings import Settings

_PLAIN_CLIENTS = ("fedavg", "fedavgm")


def check_combinations(settings: Settings) -> None:
    for problem in _on_device(settings):
        raise InputError(problem)


def _on_device(settings: Settings) -> Iterator[str]:
    if settings.method.client_runtime != "litert":
        return
    if settings.method.algorithm not in _PLAIN_CLIENTS:
        yield f"--client_runtime=litert works only with {', '.join(_PLAIN_CLIENTS)}."
    if settings.model.dropout:
        yield "--client_runtime=litert needs --dropout=0: LiteRT has no seeded random numbers."
    if settings.training.qat_rounds:
        yield "--client_runtime=litert trains in float, so it cannot go with --qat_rounds."
