"""What was recorded of each release, and how it is set up in another folder."""

import dataclasses
import gzip
import json
import shutil
from importlib.metadata import version
from pathlib import Path

from tests.release.datasets import write_datasets

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"
RELEASES = sorted(path.name for path in RECORDED.glob("*") if path.is_dir())
# The options that have since kept only their second name, as CHANGELOG.md says.
RENAMED = {
    "clip_norm": "grad_clip_norm",
    "clipping_norm": "update_clip_norm",
    "calibration": "int8_calibration",
}
PLACEHOLDER = "$FOLDER"  # Stands for the absolute path that a run stores.


@dataclasses.dataclass(frozen=True)
class Recording:
    """A working copy of a release's run folders, beside their data and code."""

    folder: Path

    @classmethod
    def empty(cls, folder):
        write_datasets(folder / "data")
        for code in HERE.glob("own_*.py"):
            shutil.copy(code, folder)
        return cls(folder)

    @classmethod
    def of(cls, release, folder):
        shutil.copytree(RECORDED / release, folder, dirs_exist_ok=True)
        replace_in_texts(folder, PLACEHOLDER, json.dumps(str(folder))[1:-1])
        return cls.empty(folder)

    def run(self, name):
        return self.folder / "runs" / name

    @property
    def finished_data(self):
        return Path(read_json(self.run("finished") / "config.json")["settings"]["dataset"])

    def expected(self, name):
        found = read_json(self.folder / "expected" / f"{name}.json")
        if "options" in found:
            found["options"] = {RENAMED.get(n, n): each for n, each in found["options"].items()}
        return found

    def weights_file(self, name):
        """Prefers what the release reached with this version of Keras, where that is recorded."""
        own = self.folder / "expected" / f"{name}.keras{version('keras').partition('.')[0]}.npz"
        return own if own.exists() else own.with_name(f"{name}.npz")


def replace_in_texts(folder, old, new):
    """Edits the text files and their gzipped copies alike, so that a run sees no change."""
    old, new = old.encode(), new.encode()
    for path in folder.rglob("*"):
        if path.suffix in (".json", ".csv", ".html", ".md"):
            path.write_bytes(path.read_bytes().replace(old, new))
        elif path.suffix == ".gz" and old in (text := gzip.decompress(path.read_bytes())):
            path.write_bytes(gzip.compress(text.replace(old, new), mtime=0))


def read_json(path):
    text = path.read_text("utf-8")
    return list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)


def recorded_names(pattern):
    """Gives (release, name) for each file of expectations that fits the pattern."""
    paths = sorted(RECORDED.glob(f"*/expected/{pattern}.json"))
    return [(path.parents[1].name, path.stem) for path in paths]
