"""The docs' links lead somewhere, and their commands use flags that exist."""

import importlib
import re
import shlex
from pathlib import Path

from lct_experiments.lct import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """Returns the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def flags_of(command):
    assert command in {*COMMANDS, "--help"}
    names = {"--help", "--helpfull", "--json", "--flagfile"}
    if command in COMMANDS:
        options = importlib.import_module(f"lct_experiments.{command}").COMMAND.options
        names |= {f"--{each.name}" for each in options}
        names |= {f"--no{each.name}" for each in options if each.kind is bool}
    return names


def test_every_relative_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken, "\n".join(broken)


def test_every_flag_of_an_example_command_exists():
    examples = [
        (page.name, shlex.split(line, comments=True))
        for page in PAGES
        for block in CODE_BLOCK.findall(page.read_text("utf-8"))
        for line in re.findall(r"^lct (.*)$", block.replace("\\\n", " "), re.MULTILINE)
    ]
    unknown = []
    for name, (command, *words) in examples:
        given = {word.partition("=")[0] for word in words if word.startswith("--")}
        unknown += [f"{name}: lct {command} {flag}" for flag in given - flags_of(command)]
    assert examples
    assert not unknown, "\n".join(unknown)
