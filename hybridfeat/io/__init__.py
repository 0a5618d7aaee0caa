"""Files and arrays become slices and scans; results become files."""

from ._choice import Candidate, choose, list_candidates, names_among
from ._dicom import Series, find_series
from ._errors import ImageError, first_few, reading
from ._files import (
    VOLUME_KINDS,
    PathLike,
    absolute,
    companions,
    file_digest,
    kind_of,
    list_files,
    stem_of,
)
from ._form import form_of
from ._grid import PLANES, Grid, check_plane, sections
from ._head import cut, head_region
from ._images import (
    as_picture,
    as_rows,
    as_slices,
    images_in,
    is_images,
    object_array,
    patients_of,
    rows_by_scan,
    unchecked,
)
from ._open import in_channel, volumes_in
from ._output import check_writable, printable, replacing, write_csv, write_text
from ._pictures import read_mat, read_picture
from ._read import open_mask, read_image, read_scan, read_volume
from ._scan import Scan
from ._sequences import SEQUENCES, UNNAMED, is_named, sequence_name, standard_name, without_sequence
from ._slice import GuessedPatient, Slice, content_keys, turn
from ._volume import PictureStack, Volume, VoxelArray
from ._volume_files import VolumeFile
from ._volume_mask import VolumeMask
