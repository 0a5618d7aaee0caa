"""Print the hybrid paper's tables, and the lesion recipe's, for TCIA's LGG collection."""

from hybrid_tables import arguments, print_tables
from lesion_table import print_lesion_table

import hybridfeat as hf

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--modality", help="of the three-channel download; by default FLAIR")
    settings = parser.parse_args()
    data = hf.load_dataset(settings.data, modality=settings.modality)
    datasets = {settings.modality or "flair": data}
    if not settings.only_lesion:
        print_tables("tcia", datasets, settings)
    print_lesion_table(datasets, settings)
