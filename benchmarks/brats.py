"""Print the hybrid paper's tables for a BraTS download: FLAIR, T2 and T1C."""

from hybrid_tables import arguments, print_tables

import hybridfeat as hf

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--modalities", nargs="+", default=["flair", "t2", "t1c"])
    settings = parser.parse_args()
    datasets = {name: hf.load_dataset(settings.data, modality=name) for name in settings.modalities}
    print_tables("brats", datasets, settings)
