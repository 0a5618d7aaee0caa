"""What a model's training data looks like, and whether new input is like it."""

from ._familiarity import Familiarity, learn_familiarity
from ._spaces import Gaussian, Sketch
