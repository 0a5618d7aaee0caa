"""Train on three sequences, then predict and map a scan that the model has not seen.

Usage: python whole_scans.py [BRATS_FOLDER]
"""

import sys

import hybridfeat as hf

sequences = ["flair", "t2", "t1c"]
if sys.argv[1:]:
    data = hf.load_dataset(sys.argv[1], modality=sequences)
else:
    data = hf.make_phantoms(8, n_slices=10, size=64, modality=sequences, random_state=0)

new = data.images[-1].scan.without_mask()  # Or hf.read_scan("path/to/dicom/study").
train = data[data.groups != new.patient]
model = hf.make_recipe("lesion").fit(train.images, train.target)

print(hf.predict_table(model, new))
new.to_nifti("flair").to_filename("flair.nii.gz")
hf.locate(model, new).to_filename("lesion.nii.gz")
print("Wrote lesion.nii.gz, which overlays flair.nii.gz in a viewer.")
