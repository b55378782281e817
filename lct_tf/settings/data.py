"""Declares the options for reading data, splitting it and partitioning it among clients."""

import dataclasses

from lct_tf.options import Options, option

_VITFL_PARTITIONS = "vitfl-1", "vitfl-2", "vitfl-3"
USUAL_BIT_DEPTHS = 8, 12, 16


@dataclasses.dataclass(frozen=True)
class DataSettings(Options):
    """Data"""

    dataset: str = option(
        "digits",
        "A folder of images; npz, Parquet, IDX, CIFAR or LEAF files, or a zip of them; or a name: "
        "digits, cifar10 or another of TFDS, femnist, pneumoniamnist, hf/OWNER/NAME, ... "
        "(see docs/published.md).",
    )
    labels: str | None = option(
        None,
        "A spreadsheet or list with a row for each image, or a labelling tool's JSON or XML; or "
        "several, with commas. By default those among the images are used; none ignores them.",
    )
    image_size: int | None = option(
        None,
        "Resize images to a square of this side. By default, those over 64 become 32x32, "
        "or take the size of a pre-trained model.",
        at_least=1,
        at_most=512,
    )
    max_crop: float = option(
        0.35,
        "The largest share of an image that cropping its centre may drop. A wider or taller image "
        "is squashed whole. 0 never crops, and 1 always does.",
        at_least=0,
        at_most=1,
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
        "What each level of folders names, apart from train, val and test: class, client/class, "
        "class/patient, client/*/class, ... By default it is detected.",
    )
    label_case: str | None = option(
        None,
        "Whether case matters in labels. By default it does not; single letters need this flag.",
        choices=("ignore", "respect"),
    )
    sheet: str | None = option(None, "The worksheet of --labels, if several hold tables.")
    file_column: str | None = option(None, "The column of file names, if its heading is unusual.")
    label_column: str | None = option(
        None, "The column of labels, or several columns of findings, with commas."
    )
    client_column: str | None = option(
        None, "The column of clients or sites; files, if each sheet or npz file is one; or none."
    )
    patient_column: str | None = option(None, "The column of patient ids, or none.")
    split_column: str | None = option(None, "The column of train, val and test, or none.")
    split_codes: str | None = option(
        None, "The splits that the codes in that column stand for, in their order: train,val,test."
    )
    group_column: str | None = option(
        None, "Also give scores for each value in this column of the sheet, such as sex or age."
    )
    label_pattern: str | None = option(
        None,
        "A regular expression that finds the class in an image's path, such as '(cat|dog)'. If it "
        "has parentheses, the first pair holds the class.",
    )
    patient_pattern: str | None = option(
        None,
        "A regular expression that finds the patient's id in an image's path, such as "
        "'patient[0-9]+'. If it has parentheses, the first pair holds the id.",
    )
    partition_file: str | None = option(
        None, "A JSON file that deals the images to clients, from lct data or Flower Datasets."
    )
    encoding: str | None = option(
        None, "Text encoding of --labels, such as cp1251 or shift_jis. By default it is detected."
    )

    @property
    def bit_depths(self) -> tuple[int, ...]:
        """Returns the depths to try. A 16-bit file gets the first that holds its values."""
        return (self.bit_depth,) if self.bit_depth else USUAL_BIT_DEPTHS


@dataclasses.dataclass(frozen=True)
class SplitSettings(Options):
    """Splits"""

    test_fraction: float = option(
        0.2, "Fraction held out for testing, if the data has no test split.", above=0, below=1
    )
    validation_fraction: float = option(
        0.0,
        "Fraction of the rest held out, if the data has no validation split. "
        "--keep and the vitfl partitions make it 0.1. Giving 0 also holds nothing out for the "
        "confidence.",
        at_least=0,
        below=1,
    )
    confidence_images: int = option(
        0,
        "Without a validation split, hold out a tenth of the training images, and at most this "
        "many, to calibrate the model's confidence.",
        at_least=0,
    )
    local_patient_ids: bool = option(False, "Treat patient ids as unique only within a client.")
    resplit: bool = option(False, "Ignore the data's own splits, and draw new ones.")
    group_duplicates: bool = option(
        True, "Keep copies of an image together when drawing splits, even if resized or mirrored."
    )
    independent_splits: bool = option(
        False,
        "Draw each patient's or image's split by itself, so that no other can move it. The splits "
        "are then not stratified. Private runs do this.",
    )
    most_images: int | None = option(
        None, "Subsample each split to at most this many images, for a quick trial.", at_least=2
    )


@dataclasses.dataclass(frozen=True)
class PartitionSettings(Options):
    """Clients"""

    partition: str | None = option(
        None,
        "How to partition the data. The default is natural if it names clients, else dirichlet.",
        choices=("iid", "dirichlet", "natural", "classes", "quantity", *_VITFL_PARTITIONS),
    )
    clients: int | None = option(
        None, "Number of clients. The default is 10, or the partition's own number.", at_least=1
    )
    beta: float = option(
        0.5, "Dirichlet concentration; smaller is more non-IID.", at_least=1e-9, at_most=10**9
    )
    classes_per_client: int = option(2, "Used by the classes partition.", at_least=1)
    label_noise: float = option(
        0.0, "Fraction of wrong labels, from 0 at the first client to this.", at_least=0, at_most=1
    )
    image_noise: float = option(
        0.0, "Blur and noise level, from 0 at the first client to this.", at_least=0, at_most=1
    )
    faulty_clients: int = option(0, "Byzantine clients, which send noise as updates.", at_least=0)
