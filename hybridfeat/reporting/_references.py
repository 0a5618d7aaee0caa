"""The works that a methods paragraph cites."""

_WORKS = {
    "bootstrap": "Hesterberg TC. What teachers should know about the bootstrap: resampling in the "
    "undergraduate statistics curriculum. The American Statistician 2015;69(4):371-386.",
    "capsules": "Sabour S, Frosst N, Hinton GE. Dynamic routing between capsules. NIPS 2017.",
    "co-occurrence": "Haralick RM, Shanmugam K, Dinstein I. Textural features for image "
    "classification. IEEE Transactions on Systems, Man, and Cybernetics 1973;SMC-3(6):610-621.",
    "contourlet": "Lu Y, Do MN. A new contourlet transform with sharp frequency localization. "
    "IEEE International Conference on Image Processing 2006.",
    "curvelet": "Nguyen TT, Chauris H. Uniform discrete curvelet transform. IEEE Transactions on "
    "Signal Processing 2010;58:3618-3634.",
    "dinov2": "Oquab M, et al. DINOv2: learning robust visual features without supervision. "
    "Transactions on Machine Learning Research 2024.",
    "permutation": "Breiman L. Random forests. Machine Learning 2001;45(1):5-32.",
    "resnet": "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. "
    "CVPR 2016.",
    "scikit-learn": "Pedregosa F, et al. Scikit-learn: machine learning in Python. Journal of "
    "Machine Learning Research 2011;12:2825-2830.",
    "svm": "Cortes C, Vapnik V. Support-vector networks. Machine Learning 1995;20(3):273-297.",
    "timm": "Wightman R. PyTorch Image Models. 2019. doi:10.5281/zenodo.4414861.",
    "vgg": "Simonyan K, Zisserman A. Very deep convolutional networks for large-scale image "
    "recognition. ICLR 2015.",
    "wavelet": "Lee GR, Gommers R, Wasilewski F, Wohlfahrt K, O'Leary A. PyWavelets: a Python "
    "package for wavelet analysis. Journal of Open Source Software 2019;4(36):1237.",
}


class Citations:
    """Numbers the works in the order in which they are first cited."""

    def __init__(self) -> None:
        self._cited: dict[str, int] = {}

    def __call__(self, *keys: str) -> str:
        """Give the mark for some works, such as ``[2, 3]``."""
        numbers = [self._cited.setdefault(key, len(self._cited) + 1) for key in keys]
        return f"[{', '.join(map(str, numbers))}]"

    @property
    def references(self) -> list[str]:
        return [f"[{number}] {_WORKS[key]}" for key, number in self._cited.items()]
