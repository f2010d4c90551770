"""The command line. Its modules import numerics only inside functions, so `--help` is quick."""


def main() -> None:
    """Run `discrim` on the process's arguments."""
    from discrim.cli.app import app

    app(prog_name="discrim")
