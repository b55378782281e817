"""The only package that imports TensorFlow Federated."""

from tff_pipelines.process import build_process

__all__ = ["build_process"]
