"""The peers that run on torch and timm. Each sets up, and returns what is timed."""

import functools
import itertools

import numpy as np
import peers
import timm
import torch
from contest import fastest
from joblib import cpu_count
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn
from torch.utils.data import DataLoader

BATCH_SIZES = (1, 2, 4, 8, 16)
LAYOUTS = (torch.contiguous_format, torch.channels_last)


def scaled(images):
    mean, std = (
        images.new_tensor(v).view(3, 1, 1) for v in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    )
    return (images - mean) / std


class VGGMeans(nn.Module):
    """The means of the maps after blocks 4 and 5 of timm's VGG."""

    def __init__(self, model):
        super().__init__()
        pools = [i for i, layer in enumerate(model.features) if isinstance(layer, nn.MaxPool2d)]
        self.front, self.back = model.features[: pools[3] + 1], model.features[pools[3] + 1 :]

    def forward(self, images):
        block4 = self.front(scaled(images))
        return torch.cat([block4.mean((2, 3)), self.back(block4).mean((2, 3))], 1)


class MapMeans(nn.Module):
    """The means of a timm model's last map, or of its patch tokens."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        maps = self.model.forward_features(scaled(images))
        return maps.mean((2, 3)) if maps.ndim == 4 else maps[:, 1:].mean(1)


def timm_model(name, weights=None):
    """Make a model by timm's name. ``weights`` is "pretrained", a file, or None for random ones."""
    options = {"img_size": 224} if "dinov2" in name else {}
    model = timm.create_model(name, pretrained=weights == "pretrained", **options).eval()
    if weights not in (None, "pretrained"):
        model.load_state_dict(torch.load(weights))
    return model


def network(name, weights):
    return (VGGMeans if name.startswith("vgg") else MapMeans)(timm_model(name, weights)).eval()


def read_tensor(paths, size=224):
    return torch.from_numpy(peers.read_pictures(paths, size))


def export_onnx(name, weights):
    path, batch = f"{weights}.onnx", torch.export.Dim("batch")
    example = (torch.rand(2, 1, 224, 224),)
    torch.onnx.export(
        network(name, weights), example, path, dynamic_shapes=[{0: batch}], verbose=False
    )
    return path


@torch.no_grad()
def in_batches(model, images, batch_size, layout):
    model.to(memory_format=layout)
    return torch.cat([model(batch) for batch in images.split(batch_size)])


def best_loop(model, images):
    """Give the loop over images with the batch size and the memory layout that suit a model best."""
    sizes = [size for size in BATCH_SIZES if size <= len(images)]
    loops = [
        functools.partial(in_batches, model, batch_size=size, layout=layout)
        for layout, size in itertools.product(LAYOUTS, sizes)
    ]
    return fastest(loops, images)


def plain_timm(name, weights, sample):
    loop = best_loop(network(name, weights), read_tensor(sample))
    return lambda paths: np.vstack(
        [loop(read_tensor(part)) for part in peers.in_batches(paths, 64)]
    )


def data_loader(name, weights, device, size):
    """The usual loop on a GPU, in float16 and channels last, from files or from 8-bit arrays."""
    model = network(name, weights).to(device, memory_format=torch.channels_last)

    def run(items):
        from_files = not isinstance(items, np.ndarray)
        options = {
            "collate_fn": functools.partial(read_tensor, size=size),
            "num_workers": min(cpu_count(), -(-len(items) // 128)),
            "multiprocessing_context": "fork",
        }
        loader = DataLoader(
            items, 128, pin_memory=device != "cpu", **(options if from_files else {})
        )
        with torch.inference_mode(), torch.autocast(torch.device(device).type, torch.float16):
            batches = (batch.to(device, non_blocking=True) for batch in loader)
            rows = [model(batch if from_files else batch[:, None] / 255) for batch in batches]
        return torch.cat(rows).float().cpu().numpy()

    return run


def study(y, folds, sample):
    """The competent script: it extracts once, scales once, and precomputes its kernel."""
    from sklearn.preprocessing import scale

    deep, texture = plain_timm("vgg16.tv_in1k", "pretrained", sample), peers.texture()
    search = peers.precomputed_search(y, folds)

    def run(paths):
        table = np.hstack([deep(paths), texture(paths)], dtype=float)
        return search(scale(table) / table.shape[1] ** 0.5)

    return run


def finetune(weights, y, views, epochs):
    """Train VGG16's last block and the same head. The frozen blocks run once for each view."""
    from torchvision.transforms import v2

    layers = timm_model("vgg16", weights).features
    frozen = best_loop(layers[:24], torch.rand(8, 3, 224, 224))
    dense = [nn.Linear(512, 4096), nn.ReLU(), nn.Dropout(), nn.Linear(4096, 1024), nn.ReLU()]
    pooled = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    trained = nn.Sequential(layers[24:], *pooled, *dense, nn.Dropout(), nn.Linear(1024, 2))
    trained.to(memory_format=torch.channels_last)
    move = v2.Compose([v2.RandomAffine(15, (0.05, 0.05), (0.9, 1.1)), v2.RandomHorizontalFlip()])

    def run(paths):
        images, labels = read_tensor(paths), torch.tensor(y)
        moved = (torch.stack([move(image) for image in images]) for _ in range(views - 1))
        maps = [frozen(scaled(view)) for view in (images, *moved)]
        optimiser = torch.optim.Adam(trained.parameters(), 1e-4, fused=True)
        for epoch in range(epochs):
            for rows in torch.randperm(len(y)).split(32):
                logits = trained(maps[epoch % views][rows])
                nn.functional.cross_entropy(logits, labels[rows]).backward()
                optimiser.step()
                optimiser.zero_grad()
        return np.array([epochs, sum(weight.numel() for weight in trained.parameters())])

    return run
