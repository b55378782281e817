"""Dispatches the `lct` entry point to one command's binary."""

import atexit
import gc
import importlib
import io
import sys

import lct_tf
from lct_tf.options import suggestion

from .command import Command

COMMANDS = (
    "federate",
    "train",
    "compare",
    "reproduce",
    "serve",
    "join",
    "export",
    "evaluate",
    "predict",
    "preview",
    "report",
    "data",
    "models",
)


def main() -> None:
    atexit.register(gc.freeze)  # Skips a slow garbage collection of TensorFlow's objects at exit.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a user's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name in COMMANDS:
        _command(name).run(arguments)
    elif name in ("help", "--help", "-h", "--helpfull", "--helpshort"):
        print("Federated training of tiny convolutional transformers, from images to a phone.\n")
        print("Usage: lct COMMAND [--flag=value ...]\n")
        for each in COMMANDS:
            print(f"  {each:<11}{_command(each).summary}")
        print("\n`lct COMMAND --help` shows a command's common flags, and --helpfull all of them.")
    elif name == "--version":
        print(f"lct-tf {lct_tf.__version__}")
    else:
        hint = suggestion(name, COMMANDS) or " See lct --help."
        print(f"lct: There is no command {name!r}.{hint}", file=sys.stderr)
        sys.exit(2)


def _command(name: str) -> Command:
    return importlib.import_module(f"{__package__}.{name}").COMMAND


if __name__ == "__main__":
    main()
