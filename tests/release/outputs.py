"""The keys of JSON output, and the commands whose output is recorded."""

import re
import shutil

from tests.release.commands import flags
from tests.release.recordings import read_json

_QUICKLY = {"workers": 1, "engine": "direct"}
_JSON_FILES = "result.json", "scores.json", "exports.json", "privacy.json", "metrics.jsonl"


def keys(value, path=""):
    """Lists each place in a JSON value, and each again with its type unless it holds null."""
    found = {path}
    if isinstance(value, dict):
        found.update(*(keys(each, f"{path}.{key}") for key, each in value.items()))
    elif isinstance(value, list):
        found.update(*(keys(each, f"{path}[]") for each in value))
    elif value is not None:
        found.add(f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}")
    return sorted(found)


def folder_keys(run):
    """Lists the keys of a run folder's JSON files, and the names of its models and reports."""
    paths = [run / name for name in _JSON_FILES if (run / name).exists()]
    names = [path.name for path in run.iterdir() if path.name.startswith(("model_", "scores_"))]
    names += [path.name for path in run.glob("report.html")]
    return sorted(names + [key for path in paths for key in keys(read_json(path), path.name)])


def missing(recorded, found):
    """Since format 3 all scores are the int8 file's, so two keys have lost that prefix."""
    renamed = {re.sub(r"\.int8_(sensitivity|specificity)\b", r".\1", key) for key in recorded}
    return sorted(renamed - set(found))


def arguments(command, recording, scratch):
    """Gives the arguments of a command that works from the finished run, or from its data."""
    run, data = shutil.copytree(recording.run("finished"), scratch / "run"), recording.finished_data
    pictures = [data.parent / "flat" / f"{number:03d}.png" for number in range(6)]
    if data.name == "scans":
        pictures = sorted(data.glob("*/scan-00?.png"))
    same_data = {"dataset": data, "rounds": 1, "clients": 3}
    model = {"model": f"{recording.folder}/own_code.py:convolutional"}
    out = {"out": scratch / "out"} | _QUICKLY
    preset = scratch / "table.flags"
    preset.write_text("--title=Digits\n--row=A: rounds=1\n--column=B: dataset=digits")
    return [command] + {
        "federate": flags(same_data | model | out | {"algorithm": "distill", "teacher": run}),
        "train": flags(out | {"dataset": data, "start": run, "epochs": 1}),
        "compare": [
            *flags(same_data | model | out | {"teacher": run, "seeds": 1}),
            "A: algorithm=distill",
        ],
        "reproduce": [preset, "--estimate", *flags(out)],
        "export": [f"--run={run}", "--workers=1"],
        "evaluate": [f"--run={run}", "--workers=1"],
        "predict": [f"--model_file={run / 'model_int8.tflite'}", *pictures],
        "report": [run],
        "data": [f"--dataset={data}", "--clients=3"],
        "models": ["--model=lct-1/1"],
    }[command]
