"""The `discrim` application, and the list of its commands."""

from typing import Annotated

import typer

from discrim import __version__
from discrim.cli.fit import fit
from discrim.cli.geometry import boundary, plot
from discrim.cli.messages import guarded
from discrim.cli.models import merge, show
from discrim.cli.options import flattened
from discrim.cli.predict import predict
from discrim.cli.report import report

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"discrim {__version__}")
        raise typer.Exit


@app.callback()
def _discrim(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Discriminant analysis: fit classifiers to tables and scenes, judge them and apply them."""


for _command in (fit, predict, report, show, boundary, plot, merge):
    app.command()(flattened(guarded(_command)))
