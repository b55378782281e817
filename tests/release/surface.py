"""Descriptions of the Python API that can be stored as JSON."""

import enum
import functools
import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

MODULES = "lct_tf", "lct_tf.methods", "lct_tf.layers"


def described(thing):
    if isinstance(thing, enum.EnumMeta):
        return {"members": list(thing.__members__)}
    if isinstance(thing, type) and issubclass(thing, Exception):
        return {"members": [base.__name__ for base in thing.__mro__]}
    return {"parameters": list(map(_parameter, inspect.signature(thing).parameters.values()))}


def public_api():
    modules = map(importlib.import_module, MODULES)
    return {
        f"{module.__name__}.{name}": described(getattr(module, name))
        for module in modules
        for name in module.__all__
    }


@functools.cache
def tff_process():
    """Describes `build_process` and what it builds. A child keeps TFF out of this process."""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-m", __name__], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _parameter(parameter):
    """Gives `name`, `name=default` or `**name`, and marks one that must be given by keyword."""
    default = parameter.default
    if default is not parameter.empty and callable(default):
        default = ...
    text = str(parameter.replace(annotation=parameter.empty, default=default))
    return f"keyword {text}" if parameter.kind is parameter.KEYWORD_ONLY else text


def _describe_tff_process():
    import tensorflow_federated as tff

    import tff_pipelines
    from tests.release.own_code import sequential

    process = tff_pipelines.build_process(lambda: sequential((8, 8, 1), 3), batch_size=32)
    assert isinstance(process, tff.templates.IterativeProcess)
    signature = process.next.type_signature
    return described(tff_pipelines.build_process) | {
        "clients": str(signature.parameter[1]),
        "results": len(signature.result),
    }


if __name__ == "__main__":
    print(json.dumps(_describe_tff_process()))
