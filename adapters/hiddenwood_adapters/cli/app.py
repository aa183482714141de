"""The `hiddenwood` command. Commands import what they need when they run, so help is quick."""

import io
import signal
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import hiddenwood as hw
from hiddenwood_adapters.cli import (
    analyze,
    decide,
    demo,
    explain,
    learn,
    models,
    networks,
    predict,
    study,
)
from hiddenwood_adapters.cli.output import complain


class _Reporting(TyperGroup):
    """Turns refusals and warnings into one line each on standard error."""

    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        shown: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                complain("warning", str(message))

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # These come from our dependencies.
            warnings.simplefilter("always", hw.HiddenwoodWarning)
            warnings.showwarning = show
            try:
                return super().invoke(ctx)
            except (hw.HiddenwoodError, OSError) as error:
                complain("error", str(error))
                raise typer.Exit(1) from None


def exit_on_signals() -> None:
    """Let SIGTERM and SIGHUP unwind the command as Ctrl-C does, so that it cleans up."""

    def stop(number: int, _: object) -> None:
        # A closing terminal sends its signal twice, and the second must not cut the cleanup short.
        if not isinstance(sys.exception(), SystemExit):
            sys.exit(128 + number)

    for each in signal.Signals:
        # Windows has no SIGHUP, and under nohup it must stay ignored.
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
            signal.signal(each, stop)


app = typer.Typer(
    cls=_Reporting,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"hiddenwood {hw.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Trees with parts you cannot see: hidden causes and missing inputs."""


_CAUSES, _GAPS = "Hidden causes", "Missing inputs"  # the panels of the help
command: Any
for command in demo.demo, predict.predict:
    app.command()(command)
for command in learn.learn, analyze.analyze, networks.normalize, networks.inspect, networks.convert:
    app.command(rich_help_panel=_CAUSES)(command)
for command in models.fit, explain.explain, decide.decide, decide.cost_curve, models.evaluate:
    app.command(rich_help_panel=_GAPS)(command)
app.add_typer(study.app, name="study", rich_help_panel=_CAUSES)
