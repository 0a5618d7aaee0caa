"""Print the hybrid paper's tables, and the lesion recipe's, for a BraTS download: FLAIR, T2 and T1C."""

from hybrid_tables import arguments, print_tables
from lesion_table import print_lesion_table

import hybridfeat as hf

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--modalities", nargs="+", default=["flair", "t2", "t1c"])
    settings = parser.parse_args()
    datasets = {name: hf.load_dataset(settings.data, modality=name) for name in settings.modalities}
    if not settings.only_lesion:
        print_tables("brats", datasets, settings)
    together = hf.load_dataset(settings.data, modality=settings.modalities)
    print_lesion_table(datasets | {", ".join(settings.modalities): together}, settings)
