"""Features from neural networks, and the pieces of which trained networks are made."""

from ._autoencoder import CHANNELS, Autoencoder, fit_on_patches, state_digest
from ._backbone import Backbone
from ._cae import CAEFeatures
from ._features import BACKBONE_CONSTRAINTS, DeepFeatures, layer_names
from ._maps import NetworkExtractor, as_map, for_inference, layer_maps, to_half
from ._patches import PatchMaps
from ._split import Front, first_trained_layer, trainable_tail
from ._tune import tune_for_training
