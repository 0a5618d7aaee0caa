import io
import json
import os
import sys
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hybridfeat as hf
from hybridfeat.cli import main
from tests.helpers import picture, save, save_dicom, save_manifest, save_nifti, save_series


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["hybridfeat", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, " ".join(capsys.readouterr().out.split())

    return run


@pytest.fixture
def manifest(phantoms, tmp_path):
    return save_manifest(tmp_path / "data", phantoms)


def test_demo(run, tmp_path):
    code, text = run("demo --backbone test_resnet --weights random")
    assert code == 0
    assert "1223 features" in text
    assert "synthetic" in (tmp_path / "hybridfeat-demo/report.html").read_text()
    data = hf.load_dataset(tmp_path / "hybridfeat-demo/phantoms")
    assert [image.mask.any() for image in data.images] == list(data.target == "tumor")
    assert len(hf.read_volume(tmp_path / "hybridfeat-demo/volume.nii.gz")) == 10


def test_evaluate_on_given_folds_matches_the_library(run, manifest, tmp_path):
    code, text = run("evaluate data --recipe texture --classifier knn --folds fold --out out")
    assert code == 0
    assert "Positive class: tumor" in text
    data, predictions = hf.load_dataset(manifest), pd.read_csv(tmp_path / "out/predictions.csv")
    test = data.frame["fold"].to_numpy() == 1
    model = hf.make_recipe("texture", classifier="knn").fit(data.images[~test], data.target[~test])
    assert_allclose(
        predictions.loc[test, "proba_tumor"], model.predict_proba(data.images[test])[:, 1]
    )


def test_evaluate_compares_recipes_on_an_outside_set(run, phantoms, tmp_path):
    save_manifest(tmp_path / "a", phantoms[:30]), save_manifest(tmp_path / "b", phantoms[27:])
    code, text = run(
        "evaluate a --test b --recipe texture --recipe deep "
        "--backbone resnet18 --weights random --out out"
    )
    assert code == 0
    assert "deep minus texture" in text
    assert (
        json.loads((tmp_path / "out/metrics.json").read_text())["models"]["deep"]["n_leaked"] == 3
    )


def test_a_testing_folder_is_the_default_split(run, phantoms, tmp_path):
    for i, image in enumerate(phantoms.images[::3]):
        save(
            tmp_path / f"d/{'Training' if i < 12 else 'Testing'}/{'ab'[i % 2]}/{i}.png",
            image.source,
        )
    save(tmp_path / "d/Testing/a/copy.png", phantoms.images[0].source)
    assert "1 of 5 test images" in run("evaluate d --recipe texture")[1]
    assert "1 of 5 images in test have a copy" in run("audit d --out copies.csv")[1]
    assert len(pd.read_csv(tmp_path / "copies.csv")) == 2


@pytest.mark.parametrize("suffix", ["csv", "npz", "parquet"])
def test_extract(run, tmp_path, suffix):
    save(tmp_path / "a.png"), save_nifti(tmp_path / "v.nii", picture(0, (2, 9, 9)))
    (tmp_path / "m.csv").write_text("path,label,patient\na.png,=1+1,007\nv.nii,b,7")
    out = tmp_path / f"f.{suffix}"
    assert run(f"extract m.csv --recipe texture --out {out.name}")[0] == 0
    if suffix == "npz":
        table = dict(np.load(out))
        features = table["features"]
    else:
        table = (
            pd.read_csv(out, dtype={"patient": str}) if suffix == "csv" else pd.read_parquet(out)
        )
        features = table[hf.TextureFeatures().get_feature_names_out()]
    assert_allclose(
        features, hf.TextureFeatures().transform(hf.load_dataset("m.csv").images), atol=1e-4
    )
    assert list(table["patient"]) == ["007", "7", "7"]
    assert list(table["slice"][1:]) == [0, 1]
    assert table["label"][0] == ("'=1+1" if suffix == "csv" else "=1+1")


def test_a_failed_extract_leaves_the_old_output(run, manifest, tmp_path, monkeypatch):
    def half_write(_table, path, **_):
        path.write_text("half")
        raise OSError("No space left on device")

    (tmp_path / "f.csv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", half_write)
    assert "No space" in run("extract data --recipe texture --out f.csv")[0]
    assert (tmp_path / "f.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "f.csv"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate nowhere", "nowhere does not exist"),
        ("evaluate data --recipe best", "'best' is not known"),
        ("evaluate data --classifier best", "'best' is not known"),
        ("evaluate data --backbone best", "'best' is not known"),
        ("evaluate data --weights gone.pth", "gone.pth"),
        ("evaluate data --groups site", "no column 'site'"),
        ("evaluate data/0.png", "no labels"),
        ("evaluate data --out data/0.png", "not a writable folder"),
        ("extract data --out f.xlsx", ".parquet"),
        ("extract data --out data/manifest.csv", "overwrite"),
    ],
)
@pytest.mark.filterwarnings("ignore:Used 8 folds")
def test_a_mistake_ends_in_one_line(run, manifest, command, cause):
    message, _ = run(command)
    assert cause in message
    assert "\n" not in message


def test_train_then_predict_pictures_a_volume_and_a_series(run, manifest, phantoms, tmp_path):
    options = "--backbone test_resnet --weights random --epochs 1"
    assert run(f"train data --out m.hf {options}")[0] == 0
    voxels = np.stack([np.zeros((64, 64), np.uint8), *(s.source for s in phantoms.images[:3])])
    volume = save_nifti(tmp_path / "v.nii.gz", voxels)
    for z, pixels in enumerate(voxels):
        save_dicom(tmp_path / f"series/{9 - z}.dcm", pixels, z)
    code, text = run("predict m.hf data/0.png v.nii.gz series --out p.csv --heat-maps heat")
    assert code == 0
    slices, volumes = (pd.read_csv(tmp_path / name) for name in ("p.csv", "p.volumes.csv"))
    columns = "path slice patient predicted proba_normal proba_tumor unfamiliar"
    assert list(slices) == columns.split()
    expected = hf.load(tmp_path / "m.hf").predict_proba(hf.read_volume(volume))[:, 1]
    assert_allclose(slices["proba_tumor"], [expected[1], *expected, *expected], atol=1e-3)
    assert volumes[["slices", "blank"]].to_numpy().tolist() == [[4, 1], [4, 1]]
    assert_allclose(volumes["mean_tumor"], expected[1:].mean(), atol=1e-3)
    assert (volumes["n_tumor"] == (expected[1:] > 0.5).sum()).all()
    assert len(list((tmp_path / "heat").glob("*.png"))) == 9
    assert "max_tumor" in text
    assert "overwrite" in run("predict m.hf v.nii.gz --out m.hf")[0]
    assert "not a hybridfeat model" in run("predict v.nii.gz m.hf")[0]


def test_predict_takes_the_sequence_that_the_model_was_trained_on(run, phantoms, tmp_path):
    for case in range(4):
        voxels = np.stack([image.source for image in phantoms.images[3 * case : 3 * case + 6]])
        masks = np.stack([image.mask for image in phantoms.images[3 * case : 3 * case + 6]])
        for name, values in {"flair": 255 - voxels, "t2": voxels, "seg": np.uint8(masks)}.items():
            save_nifti(tmp_path / f"brats/c{case}/c{case}_{name}.nii.gz", values)
    save(tmp_path / "one.png")
    assert run("train brats --recipe texture --classifier knn --modality t2 --out m")[0] == 0
    assert run("predict m brats/c0 one.png --out p.csv")[0] == 0
    names = {path.rpartition("/")[2] for path in pd.read_csv(tmp_path / "p.csv")["path"]}
    assert names == {"c0_t2.nii.gz", "one.png"}
    save_nifti(tmp_path / "others/p_flair.nii", voxels)
    assert "trained on t2" in run("predict m others")[0]
    assert "no heat maps" in run("predict m one.png --heat-maps heat")[0]


def test_predict_needs_no_labels_or_layout_and_takes_the_trained_channel(run, tmp_path):
    for i in range(12):
        save(tmp_path / f"d/{'ab'[i % 2]}/{i}.png", picture(i, (40, 40, 3)))
    assert run("train d --recipe texture --modality 1 --out m")[0] == 0
    colour = picture(99, (40, 40, 3))
    save(tmp_path / "new/test/colour.png", colour), save(tmp_path / "new/grey.png", colour[..., 1])
    (tmp_path / "list.csv").write_text("path,label\nnew/grey.png,\n")
    assert run("predict m new list.csv --out p.csv")[0] == 0
    first, second = pd.read_csv(tmp_path / "p.csv")["proba_a"]
    assert first == pytest.approx(second, abs=1e-4)
    assert "overwrite" in run("predict m new --out new/Manifest.csv")[0]


def test_train_leaves_out_a_test_split(run, tmp_path):
    for i in range(16):
        save(tmp_path / f"d/{'Testing' if i < 4 else 'Training'}/{'ab'[i % 2]}/{i}.png", picture(i))
    assert "12 images" in run("train d --recipe radiomics --out m")[1]


def test_a_model_of_several_sequences_finds_them_in_files_and_in_a_study(run, tmp_path):
    data = hf.make_phantoms(5, n_slices=6, size=40, modality=["flair", "t1c"], random_state=0)
    for scan in dict.fromkeys(image.scan for image in data.images):
        volumes = {name: scan.to_nifti(name).get_fdata() for name in scan.sequences}
        for name, voxels in (volumes | {"seg": np.uint8(scan.mask)}).items():
            save_nifti(tmp_path / f"d/{scan.patient}/{scan.patient}_{name}.nii", voxels, (4, 1, 1))
    names = {"t1_mprage_tra_KM": "t1c", "AX T2 FLAIR": "flair", "localizer": "t1c"}
    for description, name in names.items():
        save_series(tmp_path / "study", np.int16(volumes[name]), description, 4, PatientID="007")
    options = "--backbone test_resnet --weights random --epochs 1"
    code, text = run(f"train d --modality flair,t1c --out m.hf {options}")
    assert (code, "Sequences: flair, t1c" in text) == (0, True)
    files = " ".join(f"d/phantom004/phantom004_{name}.nii" for name in ("t1c", "flair"))
    assert run(f"predict m.hf {files} study --out p.csv --heat-maps heat")[0] == 0
    table = pd.read_csv(tmp_path / "p.csv", dtype={"patient": str})
    assert table["patient"].tolist() == ["phantom004"] * 6 + ["007"] * 6
    assert_allclose(table["proba_tumor"][:6], table["proba_tumor"][6:], atol=1e-4)
    first, second = (
        nibabel.as_closest_canonical(nibabel.load(path)).get_fdata()
        for path in sorted((tmp_path / "heat").glob("*.nii.gz"))
    )
    assert first.any()
    millilitres = pd.read_csv(tmp_path / "p.volumes.csv")["lesion_ml"]
    assert_allclose(millilitres, (first > 0.5).sum() * 4 / 1000, atol=0.01)
    assert_allclose(first, second, atol=1e-4)
    assert "'t1c' is not in" in run("predict m.hf d/phantom004/phantom004_flair.nii")[0]


def test_an_output_never_overwrites_an_input_and_no_stale_summary_stays(run, manifest, tmp_path):
    (tmp_path / "w.pth").write_text("weights")
    (tmp_path / "link").symlink_to(tmp_path / "data/3_mask.png")
    for out in ("w.pth", "data/0.png", "link"):
        assert "overwrite" in run(f"train data --recipe texture --weights w.pth --out {out}")[0]
    assert run("train data --recipe texture --out m")[0] == 0
    (tmp_path / "p.volumes.csv").write_text("from another run")
    assert run("predict m data/0.png --out p.csv")[0] == 0
    assert not (tmp_path / "p.volumes.csv").exists()


def test_odd_names_and_a_narrow_console_cost_no_results(phantoms, tmp_path, monkeypatch):
    for i, image in enumerate(phantoms.images[::3]):
        name = os.fsdecode(b"caf\xe9%d.png" % i)
        save(tmp_path / "d" / ["опухоль", "macro", "micro"][i % 3] / name, image.source)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.chdir(tmp_path)
    for command in (
        "evaluate d --recipe texture --folds 2 --out out",
        "extract d --recipe texture --out f.parquet",
        "train d --recipe texture --out m",
        "predict m d",
    ):
        monkeypatch.setattr(sys, "argv", ["hybridfeat", *command.split()])
        with pytest.raises(SystemExit, match="0"):
            main()
    per_class = json.loads((tmp_path / "out/metrics.json").read_text())["per_class"]
    assert {"macro (class)", "macro", "опухоль"} < set(per_class)
    assert len(pd.read_csv(tmp_path / "out/predictions.csv")) == 16


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Scans in dated folders, a workbook about them, and a scan recipe with no network."""
    data = hf.make_phantoms(12, n_slices=8, size=32, unit="scan", random_state=0)
    for scan in data.images:
        (folder := tmp_path / f"mri/{scan.patient}_20200101").mkdir(parents=True)
        for name in scan.sequences:
            scan.to_nifti(name).to_filename(folder / f"{name}.nii")
        nibabel.Nifti1Image(np.uint8(scan.mask), scan.grid.affine).to_filename(folder / "mask.nii")
    table = data.frame[["patient", "age", "sex", "site", "label"]].assign(Coin=[1, 1, 2, 2] * 3)
    table.rename(columns={"label": "Grade", "age": "Age"}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    make_recipe, quick = (
        hf.make_recipe,
        {"features__blocks": "intensity", "features__region": "given"},
    )
    monkeypatch.setattr(hf, "make_recipe", lambda *a, **k: make_recipe(*a, **k).set_params(**quick))
    return data


def test_a_study_from_a_folder_and_a_spreadsheet(run, cohort, tmp_path):
    study = "mri --table t.xlsx --label grade --clinical age,sex"
    code, text = run(f"evaluate {study} --folds site --by sex --out out")
    assert (code, "both minus clinical alone" in text, "sex: F" in text) == (0, True, True)
    table = pd.read_csv(tmp_path / "out/predictions.csv").query("model == 'both'")
    assert list(table["fold"]) == list(cohort.frame["site"])
    assert "Grade: high or low" in (tmp_path / "out/report.html").read_text()

    code, text = run(f"train {study} --out m.hf")
    score = hf.read_model_info(tmp_path / "m.hf")["score"]
    assert (code, score["beats_chance"], f"AUC of {score['value']:.3f}" in text) == (0, True, True)
    assert "--table" in run("predict m.hf mri")[0]
    assert run("predict m.hf mri --table t.xlsx --out p.csv --heat-maps heat")[0] == 0
    table, frame = pd.read_csv(tmp_path / "p.csv"), cohort.frame.rename(columns={"age": "Age"})
    assert list(table["patient"]) == list(cohort.groups)
    assert_allclose(table["proba_high"], hf.load("m.hf").predict_proba(frame)[:, 0], atol=1e-4)
    assert len(list((tmp_path / "heat").glob("*.nii.gz"))) == 12

    assert run(f"extract {study} --out f.csv")[0] == 0
    assert list(pd.read_csv(tmp_path / "f.csv")["clinical_Age"]) == list(cohort.frame["age"])


def test_a_model_that_cannot_be_scored_is_saved_and_says_so(run, tmp_path):
    for i in range(7):
        save(tmp_path / f"d/{'ab'[i == 0]}/{i}.png", picture(i))
    assert "no held-out score" in run("train d --recipe radiomics --classifier dt --out m")[1]
    assert hf.read_model_info(tmp_path / "m")["score"] is None


def test_a_model_at_chance_says_so_when_it_is_trained_and_used(run, cohort):
    assert "no better than chance" in run("train mri --table t.xlsx --label coin --out m.hf")[1]
    assert "no better than chance" in run("predict m.hf mri/phantom001_20200101")[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--label grade --clinical GRADE", "the label itself"),
        ("--label grad", "Did you mean Grade"),
        ("--label grade --by sight", "Did you mean site"),
        ("--label grade --map hi=x", "no label 'hi'"),
        ("--label grade --clinical age --recipe texture", "needs the recipe scan"),
        ("--label age --sensitivity 0.9", "needs two classes"),
        ("", "--label"),
    ],
)
def test_a_mistake_in_a_study_is_named(run, cohort, options, cause):
    assert cause in run(f"evaluate mri --table t.xlsx {options}")[0]


def test_an_outside_set_with_other_names_for_its_classes(run, phantoms, tmp_path):
    save_manifest(tmp_path / "a", phantoms[:30])
    save_manifest(tmp_path / "b", phantoms[30:].relabel({"normal": "no_tumor"}))
    command = "evaluate a --test b --recipe radiomics --sensitivity 0.9"
    assert "--map no_tumor=normal" in run(command)[0]
    code, text = run(f"{command} --map no_tumor=normal")
    assert (code, "set in training to find 90%" in text) == (0, True)


def test_unfamiliar_input_is_counted_in_predictions_and_in_an_outside_test(run, manifest, tmp_path):
    for i in range(6):
        save(tmp_path / f"noise/{['normal', 'tumor'][i % 2]}/{i}.png", picture(i))
    assert run("train data --recipe radiomics --no-score --out m")[0] == 0
    assert "Unfamiliar: 6 of 7 slices. These" in run("predict m noise data/0.png --out p.csv")[1]
    assert list(pd.read_csv(tmp_path / "p.csv")["unfamiliar"]) == [True] * 6 + [False]
    text = run("evaluate data --test noise --recipe radiomics")[1]
    assert "100% of the test slices are unfamiliar" in text
    old = Path(__file__).parent / "stored/texture.hf"
    assert "from an earlier hybridfeat" in run(f"predict {old} data/0.png --out p.csv")[1]
    assert pd.read_csv(tmp_path / "p.csv")["unfamiliar"].isna().all()
