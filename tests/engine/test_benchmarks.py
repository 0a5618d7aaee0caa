"""The code of the GPU benchmark, at a tiny size on the CPU."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the peer's loader forks")
def test_both_sides_of_the_gpu_benchmark_run_and_agree(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    speed, contest = map(importlib.import_module, ["speed", "contest"])
    monkeypatch.setattr(contest, "new_process", ThreadPoolExecutor)
    monkeypatch.setattr(contest, "LONG", 0)
    monkeypatch.setattr(contest, "TURN", 0)
    monkeypatch.setattr(contest, "PAUSE", 0)
    speed.compare_on_device(
        "cpu", "mobilenetv3_small_050", speed.pictures(tmp_path, 2, "jpg", 32), tmp_path
    )
    rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 3
    assert not [row for row in rows if "DISAGREE" in row or "nan" in row]
