"""Each flag of a release is still taken, with each of its choices, its default and its limits.

No command gets to work: each is given something that does not exist. A flag counts as taken if the
command still stops for that reason, and not for the flag.
"""

import functools
import importlib.util

import pytest

import lct_tf
from tests.release.commands import flags, lct
from tests.release.recordings import RECORDED, RELEASES, RENAMED, read_json

MISSING = "nowhere-to-be-found"

# For each command: its function, its operands, and the options that stop it.
_CALLS = {
    "federate": ("federate", [], {"dataset": f"./{MISSING}"}),
    "train": ("train", [], {"dataset": f"./{MISSING}"}),
    "compare": ("compare", ["A: mu=0.1"], {"dataset": f"./{MISSING}"}),
    "reproduce": (None, ["table-3"], {"where": MISSING, "estimate": True}),
    "serve": ("serve", [], {"revoke": MISSING}),
    "join": ("join", [MISSING], {"dataset": MISSING}),
    "export": ("export_run", [], {"run": MISSING}),
    "evaluate": ("evaluate_run", [], {"run": MISSING}),
    "predict": (None, ["seven.png"], {"model_file": MISSING}),
    "report": ("report_run", [MISSING], {}),
    "preview": ("preview", [], {"run": MISSING}),
    "data": ("describe_data", [], {"dataset": f"./{MISSING}"}),
    "models": ("list_models", [], {"model": MISSING}),
}
_EXAMPLES = {"bool": [True, False], "int": [8], "float": [0.25], "str": [MISSING]}
_TEXTS = {
    "class_weights": ["balanced", "3,1"],
    "clients_per_round": ["10", "2-10"],
    "format": ["int8", "integer,float16,float32"],
    "groups": ["F,M"],
    "layout": ["class", "client/class", "class/patient", "client/*/class"],
    "save": [f"{MISSING}.npz"],
    "contact_sheet": [f"{MISSING}.png"],
}
_NEEDS = {("engine", "tff"): "tensorflow_federated", ("runner", "ray"): "ray"}
# Each of these is known, has its value checked, and then names a flag that it needs or excludes.
_COMPANIONS = {"ray_address": "--runner=ray", "phones": "--revoke is for sites"} | dict.fromkeys(
    ["max_phones", "start_at", "goal", "certificate", "certificate_key"], "needs --phones"
)
_COMPANIONS |= {"epsilon": "--recipe=photos"}


def values_of(name, flag):
    values = _TEXTS.get(name) or flag.get("choices") or _EXAMPLES[flag["type"]]
    values = [*values, *(flag[key] for key in ("default", "at_least", "at_most") if key in flag)]
    needs = {value: _NEEDS.get((name, value)) for value in values}
    return [value for value, need in needs.items() if not need or importlib.util.find_spec(need)]


@functools.cache  # The releases have most flags in common.
def message_of_command(command, *extra):
    _, operands, stopping = _CALLS[command]
    outcome = lct(command, *operands, *flags(stopping), *extra)
    assert outcome.status == 2, outcome
    return outcome.stderr


def message_of_function(command, **extra):
    function, operands, stopping = _CALLS[command]
    with pytest.raises(lct_tf.InputError) as caught:
        getattr(lct_tf, function)(*operands, **stopping | extra)
    return str(caught.value)


def flags_of(release):
    return read_json(RECORDED / release / "expected" / "flags.json")


@pytest.mark.parametrize(("command", "release"), [(c, r) for r in RELEASES for c in flags_of(r)])
def test_a_command_and_its_function_take_what_they_took(release, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Some flags imply the default backbone, which is read before the data and must not be fetched.
    backbone = RECORDED / "a4309dd" / "mobilenet.tflite"
    monkeypatch.setattr("lct_tf.models.pretrained.backbones._downloaded", lambda _: backbone)
    function, _, stopping = _CALLS[command]
    recorded = flags_of(release)[command]
    usual = message_of_command(command)
    usual_of_function = function and message_of_function(command)

    def is_taken(message):
        return message in (usual, usual_of_function) or (MISSING in message and MISSING in usual)

    assert not is_taken(message_of_command(command, f"--no_such_flag={MISSING}"))
    (tmp_path / "empty.flags").write_text("")
    assert is_taken(message_of_command(command, "--json", "--flagfile=empty.flags"))
    messages = {}
    for was in recorded.keys() - stopping.keys():
        flag, name = recorded[was], RENAMED.get(was, was)
        for value in values_of(name, flag):
            messages[f"--{name}={value}"] = message_of_command(command, f"--{name}={value}")
            if function:
                messages[f"{name}={value!r}"] = message_of_function(command, **{name: value})
        if flag["type"] == "bool":
            messages[f"--no{name}"] = message_of_command(command, f"--{name}", f"--no{name}")
        if flag["type"] != "str":
            assert not is_taken(message_of_command(command, f"--{name}=words"))
    refused = {given: message for given, message in messages.items() if not is_taken(message)}
    for given in list(refused):
        if companion := _COMPANIONS.get(given.lstrip("-").partition("=")[0]):
            assert companion in refused.pop(given)
    assert refused == {}
