"""The checks that keep a test from going unrun."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
SUITE = {
    "test_each.py": """
import os, pytest

@pytest.mark.parametrize("stack", ["a", "b"])
def test_on_one_stack(stack):
    if os.environ["STACK"] != stack:
        pytest.skip(f"Only on {stack}.")
""",
    "test_whole.py": """
import os, pytest

if os.environ["STACK"] != "b":
    pytest.skip("All on b.", allow_module_level=True)

def test_it():
    pass
""",
}


def python(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | environment
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


def test_a_test_that_passed_on_no_stack_fails_the_build(tmp_path):
    for name, source in SUITE.items():
        (tmp_path / name).write_text(source)
    for stack in "ab":
        python("-m", "pytest", f"--junitxml={stack}.xml", cwd=tmp_path, STACK=stack)
    check = ROOT / ".ci/every_test_ran.py"

    assert python(check, "a.xml", "b.xml", cwd=tmp_path).returncode == 0
    done = python(check, "a.xml", cwd=tmp_path)
    one_case, whole_module = done.stdout.splitlines()
    assert done.returncode == 1
    assert one_case == "Passed on no stack: test_each::test_on_one_stack[b]: Only on b."
    assert whole_module.startswith("Passed on no stack: test_whole: ")
    assert "All on b." in whole_module


def test_every_module_of_site_tests_is_collected_or_skipped_aloud():
    done = python("-m", "pytest", "--collect-only", "-q", "tests/sites", cwd=ROOT)
    modules = [path.relative_to(ROOT) for path in ROOT.glob("tests/sites/test_*.py")]
    said = "{}::" if importlib.util.find_spec("flwr") else "All of {} needs Flower"
    assert modules
    assert [each for each in modules if said.format(each) not in done.stdout] == []


def requirements(path):
    lines = (ROOT / path).read_text().splitlines()
    return {each.name: each for each in map(Requirement, filter(is_requirement, lines))}


def is_requirement(line):
    return line[:1].isalpha()


def test_the_tff_stack_is_pinned_within_our_bounds():
    pins = requirements("lct_tf/tff_stack/requirements.txt")
    for name, wanted in requirements("requirements/base.in").items():
        [pin] = pins[name].specifier
        assert pin.version in wanted.specifier, name


def test_the_bounds_refuse_the_releases_that_break_on_colab():
    ours = requirements("requirements/base.in")
    assert "1.21.0" not in ours.get("tensorflow-metadata", Requirement("any")).specifier
    assert "0.7.0" not in ours["dp-accounting"].specifier
