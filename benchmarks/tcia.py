"""Print the hybrid paper's tables for TCIA's LGG collection. The paper's one TCIA row is of T2."""

from hybrid_tables import arguments, print_tables

import hybridfeat as hf

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--modality", help="of the three-channel download; by default FLAIR")
    settings = parser.parse_args()
    data = hf.load_dataset(settings.data, modality=settings.modality)
    print_tables("tcia", {settings.modality or "flair": data}, settings)
