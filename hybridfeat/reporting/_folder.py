"""The folder of files for a paper, in which no file of an earlier run stays to mislead."""

from pathlib import Path

import pandas as pd

from ..io import write_csv, write_text

_LIST = ".written"  # This lists the files of the last run, so that the user's own are left alone.


def write_paper(files: dict[str, str | pd.DataFrame], folder: Path) -> None:
    """Write each file under its path, and remove those that only the last run had."""
    folder = folder.expanduser()
    earlier = (folder / _LIST).read_text("utf-8").splitlines() if (folder / _LIST).is_file() else []
    for name, content in files.items():
        if isinstance(content, str):
            write_text(content, folder / name)
        else:
            write_csv(content, folder / name, for_excel=True)
    for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
            path.unlink()
    write_text("\n".join(files), folder / _LIST)
