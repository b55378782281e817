"""The Python API may grow, but keeps each name and parameter of a release."""

import importlib.util

import pytest

from tests.release import surface
from tests.release.recordings import RECORDED, RELEASES, read_json

# Programs read the fields of these, and never make one.
_ONLY_READ = "Result", "ClientData", "Models", "Step", "Trained"


def recorded(release, name):
    return read_json(RECORDED / release / "expected" / f"{name}.json")


def assert_takes_the_same_calls(name, theirs, ours):
    if name.endswith(_ONLY_READ):
        fields = [{each.split("=")[0].split()[-1] for each in side} for side in (theirs, ours)]
        assert fields[0] <= fields[1], name
        return
    assert set(theirs) <= set(ours), name
    positional = [each for each in theirs if not each.startswith(("keyword ", "*"))]
    assert ours[: len(positional)] == positional, name
    assert all("=" in each or "*" in each for each in set(ours) - set(theirs)), name


@pytest.mark.parametrize("release", RELEASES)
def test_names_and_signatures_stay(release):
    ours = surface.public_api()
    for name, theirs in recorded(release, "api").items():
        if "members" in theirs:
            assert set(theirs["members"]) <= set(ours[name]["members"]), name
        else:
            assert_takes_the_same_calls(name, theirs["parameters"], ours[name]["parameters"])


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow_federated"), reason="No TFF here.")
@pytest.mark.parametrize("release", RELEASES)
def test_the_tff_process_takes_and_gives_the_same(release):
    theirs, ours = recorded(release, "tff_process"), surface.tff_process()
    assert_takes_the_same_calls("build_process", theirs["parameters"], ours["parameters"])
    assert (ours["clients"], ours["results"]) == (theirs["clients"], theirs["results"])
