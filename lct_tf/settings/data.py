"""What is read, and how it is split and dealt to clients."""

import dataclasses

from lct_tf.options import Options, option


@dataclasses.dataclass(frozen=True)
class DataSettings(Options):
    """Data"""

    dataset: str = option(
        "digits",
        "A folder of images; an npz or Parquet file; a folder of npz, Parquet, IDX, CIFAR or LEAF "
        "files; a zip archive of such a folder; or a name: "
        "digits, cifar10 or another of TFDS, femnist, pneumoniamnist, ... (see docs/published.md).",
    )
    labels: str | None = option(
        None, "A CSV, TSV, xlsx, JSON Lines or space-separated file with a row for each image."
    )
    image_size: int | None = option(
        None,
        "Crop and resize images to a square of this side. By default images up to 64 pixels "
        "keep their size, and others become 32x32.",
        at_least=1,
        at_most=512,
    )
    bit_depth: int | None = option(
        None,
        "How many bits of 16-bit image files are in use. By default each file's brightest pixel "
        "decides among 8, 12 and 16.",
        at_least=8,
        at_most=16,
    )
    layout: str | None = option(
        None,
        "What the levels of folders name, apart from train, val and test: class, client/class, "
        "class/patient, client/*/class, ... By default it is worked out.",
    )
    label_case: str | None = option(
        None,
        "Whether Cat and cat are one class. By default they are; for single letters, say.",
        choices=("ignore", "respect"),
    )
    sheet: str | None = option(None, "The worksheet of --labels, if several hold tables.")
    file_column: str | None = option(None, "The heading of the file names, if it is unusual.")
    label_column: str | None = option(None, "The heading of the labels.")
    client_column: str | None = option(None, "The heading of the clients or sites, or none.")
    patient_column: str | None = option(None, "The heading of the patients' ids, or none.")
    split_column: str | None = option(None, "The heading of train, val and test, or none.")
    patient_pattern: str | None = option(
        None,
        "A regular expression that finds the patient's id in an image's path, such as "
        "'patient[0-9]+'. If it has parentheses, the first pair holds the id.",
    )
    encoding: str | None = option(
        None,
        "The text encoding of --labels, such as cp1251, shift_jis or gbk. By default it is "
        "detected.",
    )


@dataclasses.dataclass(frozen=True)
class SplitSettings(Options):
    """Splits"""

    test_fraction: float = option(
        0.2, "The share held out for testing where the data has no test split.", above=0, below=1
    )
    validation_fraction: float = option(
        0.0,
        "The share of the rest held out where it has no validation split; "
        "--keep=best and the vitfl partitions make that 0.1.",
        at_least=0,
        below=1,
    )
    local_patient_ids: bool = option(False, "Each client numbers its patients by itself.")
    resplit: bool = option(False, "Set aside the data's own splits, and draw new ones.")
    group_duplicates: bool = option(True, "Keep identical images together when drawing splits.")
    most_images: int | None = option(
        None, "For a trial: keep at most this many images of each split, at random.", at_least=2
    )


@dataclasses.dataclass(frozen=True)
class PartitionSettings(Options):
    """Clients"""

    partition: str | None = option(
        None,
        "How examples are dealt to clients. By default natural where the data names its clients, "
        "else dirichlet.",
        choices=(
            "iid",
            "dirichlet",
            "natural",
            "classes",
            "quantity",
            "vitfl-1",
            "vitfl-2",
            "vitfl-3",
        ),
    )
    clients: int | None = option(
        None, "How many clients: 10 by default, or as many as the partition has.", at_least=1
    )
    beta: float = option(
        0.5, "For dirichlet and quantity: smaller is more skewed.", at_least=1e-9, at_most=10**9
    )
    classes_per_client: int = option(2, "For the classes partition.", at_least=1)
    label_noise: float = option(
        0.0, "The last client's share of wrong labels; the first has none.", at_least=0, at_most=1
    )
    image_noise: float = option(
        0.0, "The last client's blur and noise, up to 1; the first has none.", at_least=0, at_most=1
    )
    faulty_clients: int = option(0, "How many clients send noise in place of updates.", at_least=0)
