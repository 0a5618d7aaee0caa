"""Measure the autoencoder and fine-tuned VGG16 on one of Cheng's official folds, by patient."""

import numpy as np
from common import accuracy, parser, timed

import hybridfeat as hf
from hybridfeat.engine._job import resize


def autoencoder(data, split, options):
    train, test = (data[rows] for rows in split)
    model, seconds = timed(hf.CAEFeatures().fit, train.images, groups=train.groups)
    originals = np.stack([resize(np.asarray(image), 224)[0, 0].numpy() for image in test.images])
    psnr = -10 * np.log10(((model.reconstruct(test.images) - originals) ** 2).mean((1, 2)))
    print(
        f"Autoencoder, {len(model.history_['epoch'])} epochs in {seconds:.0f} s: {psnr.mean():.1f} dB "
        f"on average over {len(test)} held-out slices, {psnr.min():.1f} dB at worst"
    )


def finetune(data, split, options):
    model = hf.FineTunedClassifier(
        "vgg16", epochs=options.epochs, n_views=options.views, cache=options.cache, verbose=True
    )
    result = hf.evaluate(model, data.images, data.target, groups=data.groups, cv=[split])
    print(f"Fine-tuned VGG16: {accuracy(result)}. {result.summary}\n{result.models[0].history_}")


if __name__ == "__main__":
    parts = {"autoencoder": autoencoder, "finetune": finetune}
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=parts)
    arguments.add_argument("--fold", type=int, default=5)
    arguments.add_argument("--epochs", type=int, default=8)
    arguments.add_argument("--views", type=int, default=3)
    options = arguments.parse_args()
    cheng = hf.load_dataset(options.data / "cheng")
    tested = cheng.frame["fold"].to_numpy() == options.fold
    for name in [options.only] if options.only else parts:
        parts[name](cheng, (np.flatnonzero(~tested), np.flatnonzero(tested)), options)
