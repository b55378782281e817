"""Runs the docs' recipe for Flower Datasets, and records what `FederatedDataset` gives each client.

Run it here, with a Python that has flwr-datasets and scikit-learn.
"""

import json
import re
from pathlib import Path
from unittest import mock


def documented_recipe() -> str:
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    [recipe] = (
        each for each in re.findall("```python(.*?)```", page, re.S) if "partitioner" in each
    )
    return recipe


if __name__ == "__main__":
    import datasets
    from flwr_datasets import FederatedDataset
    from flwr_datasets.partitioner import DirichletPartitioner
    from sklearn.datasets import load_digits

    digits = load_digits()
    columns = {"label": digits.target[:200], "ink": digits.data[:200].sum(axis=1)}
    splits = datasets.DatasetDict(train=datasets.Dataset.from_dict(columns))
    partitioner, other = (DirichletPartitioner(4, "label", alpha=0.3, seed=0) for _ in range(2))
    with mock.patch(
        "datasets.load_dataset", lambda *_, split=None, **__: splits.get(split, splits)
    ):
        exec(documented_recipe())
        federated = FederatedDataset(dataset="uci/digits", partitioners={"train": other})
        held = [federated.load_partition(number).to_dict() for number in range(4)]
    Path("clients.json").replace("flower_partition.json")
    Path("flower_clients.json").write_text(
        json.dumps({"recipe": documented_recipe(), "held": held})
    )
