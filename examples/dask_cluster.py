"""Spread extraction and folds over a Dask cluster, here of two local processes.

Usage: python dask_cluster.py [DATA]
"""

import sys

import joblib
from dask.distributed import Client

import hybridfeat as hf

if __name__ == "__main__":  # the workers import this file
    data = hf.load_dataset(sys.argv[1]) if sys.argv[1:] else hf.make_phantoms(12, random_state=0)
    model = hf.make_recipe("texture")
    # For a running cluster: Client("tcp://HOST:8786")
    client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with client, joblib.parallel_config(backend="dask"):
        print(hf.evaluate(model, data.images, data.target, groups=data.groups, cv=3))
