"""The entry point."""

import atexit
import gc
import io
import sys
import warnings

import typer

from ._predict import predict
from ._study import audit, demo, evaluate, extract
from ._train import train

app = typer.Typer(
    help="Classify brain MRI. A research tool, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, audit, extract, evaluate, train, predict):
    app.command()(command)


def main() -> None:
    """Run the command line. A user's mistake ends in a message, not a traceback."""
    # The libraries make many objects and no garbage. Searching them for it only costs time, both
    # while they are imported and at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A Windows console may lack a label's letters.
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                "Note:", message, file=sys.stderr
            )
            app(prog_name="hybridfeat")
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")
