"""The console script: the product's commands, and those that run comparisons."""

from hiddenwood_adapters.cli.app import app as app
from hiddenwood_adapters.cli.app import exit_on_signals
from hiddenwood_experiments.cli import bench, reproduce

app.add_typer(reproduce.app, name="reproduce", rich_help_panel="Experiments")
app.add_typer(bench.app, name="bench", rich_help_panel="Experiments")


def main() -> None:
    exit_on_signals()
    app(prog_name="hiddenwood")
