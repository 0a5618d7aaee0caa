"""The command line: argument parsing and printing. The library is imported when a command runs."""

from ._app import main
