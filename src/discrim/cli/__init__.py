"""The command line. Its modules import numerics only inside functions, so `--help` is quick."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    """Run `discrim` on the process's arguments."""
    # Imports make many objects that live to the end. Searching them for garbage, as they
    # come and again on exit, would take a sixth of a small command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _reserve_standard_descriptors()
    _unwind_on_termination()
    from discrim.cli.app import app

    app(prog_name="discrim")


def _reserve_standard_descriptors() -> None:
    """Give closed descriptors 0 to 2 to the null device.

    Otherwise an output file could receive one of them, and with it the messages of C libraries.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _unwind_on_termination() -> None:
    """Let SIGTERM and SIGHUP end the command as Ctrl-C does, which removes its temporary files."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        # A signal that the parent ignores, as nohup does, stays ignored.
        if number is not None and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
