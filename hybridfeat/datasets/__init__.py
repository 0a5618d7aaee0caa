"""A folder layout or a manifest becomes a ``Dataset``."""

from ._dataset import Dataset, describe_rows
from ._labels import check_labels_known, map_labels
from ._load import load_dataset, load_for_model
from ._names import MAX_CLASSES, means_normal, means_tumor, same_person, split_of, without_date
from ._phantoms import make_phantoms, write_phantoms
from ._tables import as_text, check_spellings, find_column
