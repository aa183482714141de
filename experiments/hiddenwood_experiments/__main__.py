"""The `hiddenwood` command, which is also ``python -m hiddenwood_experiments``."""

import sys
from importlib.util import find_spec


def main() -> None:
    if find_spec("typer") is None:
        sys.exit("error: The command line needs the full install. Install again without --no-deps.")
    from hiddenwood_experiments.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
