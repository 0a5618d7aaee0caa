import os
import types
from pathlib import Path

import pandas as pd
import pytest

from hybridfeat.io import _files, check_writable, file_digest, write_csv

TABLE = pd.DataFrame({"a": [1]})


def test_an_existing_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    (file := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(file)
    write_csv(TABLE, link)
    assert link.is_symlink()
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("a\n1\n", 0o600)


def locked(*_):
    raise PermissionError(13, "The process cannot access the file")


def test_a_file_that_is_open_in_excel_is_named_and_the_result_is_kept(tmp_path, monkeypatch):
    (file := tmp_path / "a.csv").write_text("old")
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"a\.csv.*Excel"):
        patch.setattr(Path, "open", locked)
        check_writable(file)
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError, match=r"Excel.*The result is in"):
        write_csv(TABLE, file)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["a\n1\n", "old"]


def test_a_quick_second_write_is_seen_where_ctime_is_the_creation(tmp_path, monkeypatch):
    (file := tmp_path / "a").write_text("1")
    now = 2 * 10**9
    times = {"st_ctime": 0, "st_ctime_ns": 0, "st_mtime": now, "st_mtime_ns": now * 10**9}
    windows = types.SimpleNamespace(st_size=1, st_ino=1, **times)
    monkeypatch.setattr(_files, "os", types.SimpleNamespace(stat=lambda _: windows, path=os.path))
    monkeypatch.setattr(_files, "time", types.SimpleNamespace(time=lambda: now + 0.01))
    before = file_digest(str(file))
    file.write_text("2")
    assert file_digest(str(file)) != before
