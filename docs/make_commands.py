"""Write docs/commands.md, the command reference, from the commands' own help.

Run `python docs/make_commands.py` after changing a command or an option.
"""

import inspect
import re
from collections import Counter
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import typer.main

from discrim.cli.app import app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
<!-- Written by make_commands.py. Edit the commands' help, and run it again. -->

# Command reference

Every command's arguments and options, as `--help` gives them. [Command line](command-line.md)
has examples, and the conventions that the commands share."""


def render() -> str:
    """The page as Markdown. A set of options that several commands take is listed once."""
    program: Any = typer.main.get_command(app)
    commands = program.commands
    uses = Counter(kind for command in commands.values() for kind in option_sets(command))
    blocks, shared = [INTRODUCTION], {}
    for name, command in commands.items():
        own = {parameter.name: parameter for parameter in command.params}
        links = []
        for kind in option_sets(command):
            if uses[kind] > 1:
                title = kind.__name__.replace("Options", " options").replace(
                    "Typed", "Typed Gaussians"
                )
                shared[title] = [own.pop(field.name) for field in fields(kind)]
                links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
        blocks += [f"## {name}", *description(name, command), table(list(own.values()))]
        if links:
            blocks.append(f"It also takes: {', '.join(links)}.")
    blocks.append("## Shared options")
    for title, parameters in shared.items():
        blocks += [f"### {title}", table(parameters)]
    return "\n\n".join(blocks) + "\n"


def option_sets(command: Any) -> list[Any]:
    """The dataclasses among the parameters of a command's function."""
    signature = inspect.signature(inspect.unwrap(command.callback), eval_str=True)
    return [p.annotation for p in signature.parameters.values() if is_dataclass(p.annotation)]


def description(name: str, command: Any) -> list[str]:
    """A command's help, then its usage line with the examples, which follow a backspace."""
    prose, _, examples = command.help.partition("\b")
    usage = " ".join(["discrim", name, *command.collect_usage_pieces(None)])
    return [escape(prose.strip()), f"```text\n{usage}{examples.rstrip()}\n```"]


def table(parameters: list[Any]) -> str:
    """A table of arguments, then options."""
    rows = ["| Argument or option | Meaning |", "| --- | --- |"]
    for parameter in sorted(parameters, key=lambda p: p.param_type_name != "argument"):
        if parameter.param_type_name == "argument":
            spelling = parameter.metavar
        else:
            spelling = ", ".join(sorted(parameter.opts, key=len) + parameter.secondary_opts)
            if not parameter.is_flag:
                spelling += " " + parameter.metavar.replace("|", r"\|")
        meaning = escape(parameter.help)
        if parameter.show_default and parameter.default not in (None, False):
            meaning += f" Default: {parameter.default}."
        rows.append(f"| `{spelling}` | {meaning} |")
    return "\n".join(rows)


def escape(text: str) -> str:
    """Help text as Markdown, with flags and quoted values set as code."""
    text = re.sub(r"[\\*<|$]", r"\\\g<0>", text)
    return re.sub(r'(?<![\w-])--?[a-z][a-z-]*|"[^"]*"', r"`\g<0>`", text)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
