"""An image dataset of Hugging Face, through the Parquet files that the hub makes of each."""

import contextlib
import functools
import glob
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from lct_tf.data import limits
from lct_tf.data.source import Source
from lct_tf.data.sources import parquet
from lct_tf.errors import InputError
from lct_tf.files import reading
from lct_tf.settings import DataSettings

NAME = re.compile(r"hf/(\w[\w.-]*/\w[\w.-]*)(?:/(\w[\w.-]*))?")  # And then any configuration.

_CONVERTED: dict[str, Any] = {"repo_type": "dataset", "revision": "refs/convert/parquet"}
_LINK = re.compile(
    r"(?:zip://(?P<member>.+)::)?hf://datasets/(?P<repository>[^@]+)@(?P<revision>\w+)/(?P<file>.+)"
)


def source(settings: DataSettings) -> Source:
    [(repository, wanted)] = NAME.findall(settings.dataset)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with _asking(f"{repository}'s Parquet files"):
        folder = _fetched(repository, wanted)
    shards = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*.parquet"))
    if not shards or any(shard.startswith("partial") for shard in shards):
        raise InputError(
            f"Hugging Face has not converted all of {settings.dataset}. Download it into a folder."
        )
    name = repository.partition("/")[2]
    return parquet.source(name, folder, shards, settings, _image_fetcher(repository))


@contextlib.contextmanager
def _asking(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Its errors are of whichever HTTP library it has now.
        raise InputError(
            f"Hugging Face did not give {subject} ({type(error).__name__}). Check the name, or "
            "download them into a folder. For a gated dataset, accept its terms and run "
            "`hf auth login`."
        ) from error


def _image_fetcher(repository: str) -> Callable[[str], bytes | None]:
    """The rows of a dataset that was uploaded as folders or zip files only link to its images."""

    @functools.cache
    def snapshot(revision: str, pattern: str) -> str:
        import huggingface_hub as hub

        with _asking(f"{repository}'s images"):
            return hub.snapshot_download(
                repository, repo_type="dataset", revision=revision, allow_patterns=pattern
            )

    opened = functools.lru_cache(maxsize=4)(zipfile.ZipFile)

    def fetch(address: str) -> bytes | None:
        if not (link := _LINK.fullmatch(address)):
            return None
        file, member = PurePosixPath(link["file"]), link["member"]
        if link["repository"].lower() != repository.lower() or {"/", ".."} & set(file.parts):
            raise InputError(
                f"{repository} links to {address!r}, outside itself. If it was renamed, give its "
                "new name."
            )
        # The client downloads in parallel, so it is asked for a whole top folder at a time.
        like = f"{glob.escape(file.parts[0])}/*" if len(file.parts) > 1 else "*"
        pattern = glob.escape(str(file)) if member else like + glob.escape(file.suffix)
        path = Path(snapshot(link["revision"], pattern), file)
        with reading(path):
            if not member:
                limits.IN_MEMORY_BYTES.check(path.stat().st_size, address)
                return path.read_bytes()
            try:
                limits.IN_MEMORY_BYTES.check(opened(path).getinfo(member).file_size, address)
                return opened(path).read(member)
            except (KeyError, RuntimeError) as error:  # It is missing, or has a password.
                raise InputError(f"Cannot read {address!r}: {error.args[0]}.") from error

    return fetch


def _fetched(repository: str, wanted: str) -> Path:
    """With a configuration named, it needs no network once the files are in the hub's cache."""
    import huggingface_hub as hub

    if not wanted:
        listed = hub.list_repo_files(repository, **_CONVERTED)
        found = sorted({file.split("/")[0] for file in listed if file.endswith(".parquet")})
        if len(found) != 1:
            raise InputError(
                f"{repository} has the configurations {found}. Add /NAME to choose one."
            )
        [wanted] = found
    return Path(
        hub.snapshot_download(repository, allow_patterns=f"{wanted}/*", **_CONVERTED), wanted
    )
