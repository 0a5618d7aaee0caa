"""Importance, and what a result gives for a paper."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import hybridfeat as hf
from tests.helpers import scan_recipe, tiny_hybrid

ODD = ["[a] 50% & $x_1$ \\input{y}", "=1+1 <b>", "опухоль \u22653 \u03b1 é ~^#"]


@pytest.fixture(scope="module")
def comparison():
    y = np.array(ODD)[np.arange(60) % 3]
    X = np.random.default_rng(0).normal(size=(60, 3)) + np.eye(3)[np.arange(60) % 3]
    models = {"_first $": GaussianNB(), "../second": LogisticRegression(alpha=4)}
    return hf.compare(models, X, y, groups=np.arange(60), cv=3, by=pd.Series(y[::-1], name="a_b"))


@pytest.fixture(scope="module")
def paper(comparison, tmp_path_factory):
    comparison.write(folder := tmp_path_factory.mktemp("results"))
    return folder / "paper"


def test_the_sequence_and_the_block_that_hold_the_label_rank_first():
    # The label shows only in how bright the tumour's core is in T1C.
    data = hf.make_phantoms(24, n_slices=8, size=32, unit="scan", random_state=0)
    result = hf.evaluate(scan_recipe(), data.images, data.target, cv=3, repeats=1)
    for kind, known in [("sequence", "t1c"), ("block", "intensity")]:
        table = result.importance.loc[kind]
        assert (table.index[0], table["low"].iloc[0] > 0) == (known, True)
        assert len(others := table[1:]) == 1
        assert ((others["low"] <= 0) & (others["high"] >= 0)).all()
    labels = [
        label.get_text() for label in hf.plot_importance(result, kind="block").get_yticklabels()
    ]
    assert labels == ["By block", "intensity", "shape"]


def test_importance_is_traced_through_pca_with_no_new_extraction(decodes):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    stripes = np.tile([0, 1.0], (32, 16))
    images = [
        hf.Slice({"flair": rng.random((32, 32)), "t2": rng.random((32, 32)) + label * stripes})
        for label in y
    ]
    result = hf.evaluate(make_pipeline(tiny_hybrid(), LogisticRegression()), images, y, cv=3)
    decodes.clear()
    table = result.importance.loc["sequence"]
    assert not decodes
    # Without its only signal, the AUC falls from 1 to about a half.
    assert table.loc["t2", "value"] == pytest.approx(0.5, abs=0.1)
    assert table.loc["flair", "low"] <= 0 <= table.loc["flair", "high"]
    for fact in ("3-fold", "wavelet [1]", "TinyNet", "LogisticRegression()", "not known"):
        assert fact in result.methods


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("lesion", ["labels and masks", "test_efficientnet", "sigma 1.9"]),
        ("finetune", ["for 3 epochs", "He K"]),
        ("capsnet", ["for 12 epochs", "Sabour S"]),
    ],
)
def test_the_methods_tell_what_a_model_holds(name, facts):
    stored = Path(__file__).parents[1] / "stored"
    model, images = hf.load(stored / f"{name}.hf"), np.load(stored / "images.npy")
    methods = hf.evaluate_fitted(model, images, np.resize(model.classes_, len(images))).methods
    assert all(fact in methods for fact in facts), methods


def test_plots_name_the_curves_of_a_comparison(comparison):
    legend = [text.get_text() for text in hf.plot_roc(comparison).get_legend().get_texts()]
    aucs = comparison.metrics.xs("auc", level="metric")["value"]
    assert legend == [
        rf" _first \$ (mean AUC {aucs.iloc[0]:.3f})",
        f"../second (mean AUC {aucs.iloc[1]:.3f})",
    ]
    assert len(hf.plot_calibration(comparison).get_legend().get_texts()) == 2
    assert [ax.get_title() for ax in hf.plot_confusion(comparison).child_axes][1] == "../second"


def test_text_stays_text_in_figures_and_spreadsheets(paper):
    figure = ElementTree.parse(paper / "figures/1--first-_confusion_per_patient.svg")
    assert set(ODD) < {text.text for text in figure.iterfind(".//{*}text")}
    table = pd.read_csv(paper / "tables/auc_per_patient.csv")
    assert set(table["class"]) == {ODD[0], f"'{ODD[1]}", ODD[2]}
    differences = pd.read_csv(paper / "tables/differences_per_patient.csv").iloc[:, 1]
    assert not differences.str.match("[-+']").any()
    assert "LogisticRegression(alpha=4)" in (paper / "methods.txt").read_text()
    assert r"50\% \& \$x\_1\$ \textbackslash{}input\{y\}" in (
        paper / "tables/cohort.tex"
    ).read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(paper):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "summary.tex"]
    run = subprocess.run(command, cwd=paper, capture_output=True)
    assert run.returncode == 0, run.stdout[-2000:]


def test_a_new_run_removes_the_last_run_s_files_and_no_others(comparison, paper, tmp_path):
    shutil.copytree(paper, tmp_path / "paper")
    (tmp_path / "paper/tables/mine.csv").touch()
    comparison["../second"].write(tmp_path)
    names = {path.name for path in (tmp_path / "paper/tables").iterdir()}
    assert {"mine.csv", "metrics.csv"} < names
    assert "differences_per_patient.csv" not in names
