"""What all image estimators share: their bases, devices, batching, the cache and training."""

from ._augment import DRAWS, Viewed, augment
from ._base import (
    COUNT,
    IMAGE_SIZE,
    SETTINGS,
    FrozenTransformer,
    ImageEstimator,
    ImageTransformer,
    TakesImages,
)
from ._blas import blas_threads, limit_blas
from ._cache import Cache, cache_place, clear_cache, remembering
from ._cluster import active_client, on_cluster, sharing_features
from ._compile import compiled_kernel
from ._crop import HeadCrop, crop_to_head
from ._device import (
    BatchFunction,
    Runtime,
    computing,
    count_workers,
    draw_seed,
    in_threads,
    seeded,
    share_out,
)
from ._extract import extract, stream
from ._hardware import BatchLimit, adaptive_pool
from ._heat import Locator, lay_over
from ._inputs import names_by_sequence
from ._job import ANY_DEVICE, Extractor, Job, resize
from ._memory import usable_memory
from ._parts import fitted_parts, inner_parts, parts_with
from ._scale import NOISE, column_scale
from ._trained import CHUNK, Feed, Pixels, TrainedEstimator, batches
from ._training import Batch, History, State, Trainer, restored, state_of
from ._versions import ALGORITHMS, library_versions
