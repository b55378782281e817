"""The only package that imports TensorFlow Federated."""

from tff_pipelines.process import build_process, set_weights

__all__ = ["build_process", "set_weights"]
