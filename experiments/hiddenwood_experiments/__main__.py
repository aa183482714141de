"""``python -m hiddenwood_experiments`` is the `hiddenwood` command."""

from hiddenwood_experiments.cli.main import main

if __name__ == "__main__":
    main()
