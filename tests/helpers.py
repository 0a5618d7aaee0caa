"""Writers of small files, and small stand-ins for networks."""

import h5py
import nibabel
import numpy as np
import pydicom
import torch
from PIL import Image
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from sklearn.pipeline import make_pipeline
from torch import nn

import hybridfeat as hf


def picture(seed=0, shape=(40, 48)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def scaled(values):
    values = np.asarray(values, float)
    return (values - values.min()) / np.ptp(values)


def relative_error(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def save(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture() if pixels is None else pixels).save(path, **options)
    return path


def save_nifti(path, voxels, spacing=(1, 1, 1)):
    """Store voxels whose axes run to the head, the back and the left, in NIfTI's usual order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = np.flip(voxels.swapaxes(0, 2), (0, 1))
    nibabel.save(nibabel.Nifti1Image(stored, np.diag([*spacing[::-1], 1])), path)
    return path


def save_dicom(path, pixels, z=0, series="1.2.3", syntax=ExplicitVRLittleEndian, **tags):
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.SOPClassUID, data.SOPInstanceUID = MRImageStorage, generate_uid()
    data.Modality, data.PatientID = "MR", "p1"
    data.StudyInstanceUID, data.SeriesInstanceUID = "1.2", series
    data.ImagePositionPatient, data.ImageOrientationPatient = [0, 0, z], [1, 0, 0, 0, 1, 0]
    data.PixelSpacing, data.SamplesPerPixel = [1, 1], 1
    data.PhotometricInterpretation = "MONOCHROME2"
    data.Rows, data.Columns = pixels.shape[-2:]
    data.BitsAllocated, data.BitsStored, data.HighBit = 16, 16, 15
    data.PixelRepresentation = int(pixels.dtype.kind == "i")
    order = "<" if syntax.is_little_endian else ">"
    data.PixelData = pixels.astype(f"{order}{pixels.dtype.kind}2").tobytes()
    data["PixelData"].VR = "OW"
    data.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, voxels, description, gap=1, **tags):
    """Store upright voxels as an axial DICOM series."""
    series = generate_uid(entropy_srcs=[description, voxels.tobytes().hex(), str(tags)])
    for z, pixels in enumerate(voxels):
        path = folder / f"{series[-8:]}-{z}.dcm"
        save_dicom(path, pixels, gap * z, series, SeriesDescription=description, **tags)
    return folder


def item(**tags):
    record = pydicom.Dataset()
    record.update(tags)
    return record


def save_frames(path, voxels, heights, extra=lambda frame: {}, **tags):
    """Store an enhanced multi-frame file, with each frame's position and any further groups."""
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])], **extra(frame))
        for frame, z in enumerate(heights)
    ]
    tags = {"SOPClassUID": EnhancedMRImageStorage, "NumberOfFrames": len(frames)} | tags
    return save_dicom(path, voxels, PerFrameFunctionalGroupsSequence=frames, **tags)


def head(seed=0, shape=(6, 32, 32)):
    """Give upright voxels of noise within a cylinder."""
    y, x = np.mgrid[: shape[1], : shape[2]]
    inside = np.hypot(y - shape[1] / 2, x - shape[2] / 2) < 0.4 * min(shape[1:])
    return (np.random.default_rng(seed).integers(300, 900, shape) * inside).astype(np.int16)


LESION = np.zeros((6, 32, 32), np.uint8)
LESION[1:3, 8:13, 18:24] = 1


def assert_slices(slices, expected, atol=1e-6):
    assert len(slices) == len(expected)
    for image, values in zip(slices, expected, strict=True):
        np.testing.assert_allclose(np.asarray(image), scaled(values), atol=atol)


def small_recipe(name):
    backbone = "vgg11" if name == "cae-vgg" else "test_resnet"
    model = hf.make_recipe(name, backbone=backbone, weights="random", epochs=1)
    small = {"image_size": 32, "cae_epochs": 1}
    keys = {key: key.rpartition("__")[2] for key in model.get_params()}
    return model.set_params(**{key: small[last] for key, last in keys.items() if last in small})


def dwt_svm():
    return make_pipeline(hf.DWTFeatures(image_size=32), hf.SerialFusion(), hf.SVMClassifier())


def save_figshare(path, image, mask, label, patient):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cjdata/image"] = image.T.astype(np.int16)
        file["cjdata/tumorMask"] = mask.T.astype(np.uint8)
        file["cjdata/label"] = [[float(label)]]
        file["cjdata/PID"] = np.array([[ord(c)] for c in patient], np.uint16)


def save_manifest(folder, data):
    """Write a data set as pictures, masks and a manifest with a column of two folds."""
    lines = ["path,label,patient,mask,fold"]
    for i, image in enumerate(data.images):
        save(folder / f"{i}.png", image.source)
        save(folder / f"{i}_mask.png", image.mask)
        fold = int(data.groups[i][-3:]) // 2 % 2
        lines.append(f"{i}.png,{data.target[i]},{data.groups[i]},{i}_mask.png,{fold}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


class TinyNet(nn.Module):
    """Records the size of each batch, and runs out of memory above ``most``."""

    batches = []  # noqa: RUF012

    def __init__(self, seed=0, most=1000):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.conv = nn.Conv2d(3, 8, 4, 4)
        self.norm, self.most = nn.BatchNorm2d(8), most

    def forward(self, x):
        if len(x) > self.most:
            raise torch.OutOfMemoryError
        TinyNet.batches.append(len(x))
        return self.norm(self.conv(x)).relu()


def tiny_deep(**params):
    return hf.DeepFeatures(TinyNet(), image_size=32, **params)


def tiny_hybrid(**params):
    return hf.HybridFeatures(tiny_deep(), texture=hf.DWTFeatures(image_size=32), **params)


def scan_recipe(**options):
    """Give the scan recipe with no network, which is quick."""
    model = hf.make_recipe("scan", **options)
    return model.set_params(features__blocks=["intensity", "shape"], features__region="given")
