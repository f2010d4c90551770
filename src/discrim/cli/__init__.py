"""The command line. Its modules import numerics only inside functions, so `--help` is quick."""

import atexit
import gc


def main() -> None:
    """Run `discrim` on the process's arguments."""
    # Imports make many objects that live to the end. Searching them for garbage, as they
    # come and again on exit, would take a sixth of a small command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from discrim.cli.app import app

    app(prog_name="discrim")
