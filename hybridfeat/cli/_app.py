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


def _skip_last_collection() -> None:
    """Leave the objects to the operating system, which ends the process half a second sooner."""
    # Triton, which torch loads when it trains, would print each of its objects as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Run the command line. A user's mistake ends in a message, not a traceback."""
    # Importing the libraries makes many objects and no garbage, so collecting it only costs time.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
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
