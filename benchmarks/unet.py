"""The peer of the lesion recipe on whole scans: MONAI's 2-D UNet, trained from scratch.

It has 16 to 128 channels and works at 2 mm. Its map is cleaned in 3-D on the assumption that each
scan has a lesion, which is true of BraTS and LGG and which the lesion recipe does not make.
"""

import time

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from torch.nn import functional as F

# MONAI 1.6 names this decorator when it is imported, and torch 2.16 no longer has it.
vars(torch.jit).setdefault("interface", lambda cls: cls)
from monai.losses import DiceCELoss  # noqa: E402
from monai.networks.nets import UNet  # noqa: E402

SIDE, PATCH, BATCH = 128, 96, 16


def read(slices):
    """Give a scan's slices (n, sequences, SIDE, SIDE), standardised in the head, and its masks."""
    pixels = np.array([[one.stored() for one in image.by_sequence()] for image in slices], "f4")
    images = F.interpolate(torch.from_numpy(pixels), SIDE, mode="area")
    for sequence in images.unbind(1):
        head = sequence[sequence > 0.1 * sequence.flatten().quantile(0.99)]
        sequence.sub_(head.mean()).div_(head.std())
    return images, torch.from_numpy(np.array([image.mask for image in slices]))


def train(scans, steps):
    torch.manual_seed(0)
    images = torch.cat([images for images, _ in scans])
    masks = torch.cat([F.interpolate(m[:, None].float(), SIDE, mode="area") for _, m in scans])
    network = UNet(
        2, images.shape[1], 1, (16, 32, 64, 128), (2, 2, 2), num_res_units=2, norm="batch"
    )
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps)
    loss = DiceCELoss(sigmoid=True, batch=True)
    for step in range(steps):
        rows = torch.randint(len(images), (BATCH,))
        top, left = torch.randint(SIDE - PATCH + 1, (2,))
        x, y = (t[rows, :, top : top + PATCH, left : left + PATCH] for t in (images, masks))
        x, y = (x.flip(3), y.flip(3)) if step % 2 else (x, y)
        gain, shift = 0.1 * torch.randn(2, *x.shape[:2], 1, 1)
        x = (x * (1 + gain) + shift).contiguous(memory_format=torch.channels_last)
        loss(network(x), y).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network.eval()


@torch.no_grad()
def outline(network, images, shape):
    """Smooth the map, and drop each part that is under a quarter of the largest."""
    chance = (network(images).sigmoid() + network(images.flip(3)).flip(3).sigmoid()) / 2
    chance = torch.from_numpy(ndimage.gaussian_filter(chance.numpy(), (0.5, 0, 0.5, 0.5)))
    parts, _ = ndimage.label(F.interpolate(chance, shape, mode="bilinear")[:, 0] > 0.5)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return (sizes > sizes.max() / 4)[parts]


def train_on(data, rows, steps):
    patients = pd.Series(data.groups)
    training = patients[rows].groupby(patients).groups.values()
    return train([read(data.images[own]) for own in training], steps)


def test_fold(data, tested, steps):
    """Train on the other rows. Give the tested rows' labels, each patient's Dice, and the time."""
    start, patients = time.process_time(), pd.Series(data.groups)
    network = train_on(data, ~tested, steps)
    seconds = time.process_time() - start
    predicted, dice = np.empty(len(data), object), []
    for rows in patients[tested].groupby(patients).groups.values():
        images, masks = read(data.images[rows])
        found, masks = outline(network, images, masks.shape[1:]), masks.numpy()
        predicted[rows] = np.where(found.any((1, 2)), "tumor", "normal")
        dice.append(2 * (found & masks).sum() / (found.sum() + masks.sum()))
    return {"predicted": predicted[tested].tolist(), "dice": dice, "seconds": seconds}
