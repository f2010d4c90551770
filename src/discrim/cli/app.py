"""The `discrim` application, and the list of its commands."""

from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from discrim import __version__
from discrim.cli.export import export
from discrim.cli.fit import fit
from discrim.cli.geometry import boundary, plot
from discrim.cli.maps import assess, sample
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


class _Command(TyperCommand):
    """A command that drops no repeated option, and spells arguments as the manual does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            # Left to itself, the parser keeps only the last value.
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                ctx.fail(f"{max(option.opts, key=len)} is given more than once. Give it once.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [p for p in self.params if isinstance(p, TyperArgument)]
        return [
            "[OPTIONS]",
            *(_spelled(p) if p.required else f"[{_spelled(p)}]" for p in arguments),
        ]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                arguments.append((_spelled(parameter), parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                options.append(record)
        for title, records in (("Arguments", arguments), ("Options", options)):
            with formatter.section(title):
                formatter.write_dl(records)


def _spelled(argument: TyperArgument) -> str:
    return str(argument.metavar) + "..." * (argument.nargs != 1)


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
    """Discriminant analysis: fit classifiers to tables and scenes, evaluate them and apply them."""


for _command in (fit, predict, report, sample, assess, show, boundary, plot, merge, export):
    # Left to itself, Typer cuts a summary short to fit one line.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(cls=_Command, short_help=_summary)(flattened(guarded(_command)))
