"""Lists the built-in algorithms, with the traits and flags that each one's file declares.

The files are parsed and not imported, because importing them would load TensorFlow.
"""

import ast
from pathlib import Path
from typing import NamedTuple

TRAITS = {
    "averaging": "an algorithm whose clients only take plain steps or send a gradient",
    "gradient": "an algorithm whose clients send only a gradient",
    "sequential": "an algorithm that averages nothing",
    "summed": "an algorithm that also sends bare sums",
    "stateful": "an algorithm whose clients keep state",
    "personal": "a personalized algorithm",
    "taught": "an algorithm that learns from a teacher",
    "local_norms": "an algorithm whose clients keep their BatchNorm",
    "pruning": "an algorithm that prunes",
    "step_counts": "an algorithm that sends its number of steps",
    "contrastive": "an algorithm that compares features",
}


class Declaration(NamedTuple):
    traits: tuple[str, ...]  # Keys of `TRAITS`, from the file's own `TRAITS`.
    flags: tuple[str, ...]  # The keyword parameters of its `build` that have no default.


def _declaration(path: Path) -> Declaration | None:
    traits, flags = None, tuple[str, ...]()
    for node in ast.parse(path.read_bytes()).body:
        match node:
            case ast.Assign(targets=[ast.Name(id="TRAITS")]):
                traits = ast.literal_eval(node.value)
            case ast.FunctionDef(name="build", args=arguments):
                pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
                flags = tuple(each.arg for each, default in pairs if not default)
    return None if traits is None else Declaration(traits, flags)


_FILES = sorted((Path(__file__).parents[1] / "federated" / "algorithms").glob("*.py"))
ALGORITHMS = {path.stem: found for path in _FILES if (found := _declaration(path))}


def with_trait(trait: str) -> list[str]:
    return [name for name, each in ALGORITHMS.items() if trait in each.traits]


def known_traits(algorithm: str) -> dict[str, bool]:
    """Returns a built-in algorithm's traits. A user's are known only once it is compiled."""
    declared = ALGORITHMS.get(algorithm)
    return {trait: trait in declared.traits for trait in TRAITS} if declared else {}
