"""Results that outlive a run, so that a stopped benchmark goes on where it was."""

import functools
import hashlib
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import hybridfeat as hf
from hybridfeat.io import content_keys, replacing


def remembered(cache, data, about, compute, *args):
    """Give ``compute(*args)``, from the cache if this data and this ``about`` have been seen."""
    known = hf.__version__, content_keys(data.images), list(data.target), about
    patients = None if data.groups is None else list(data.groups)
    name = hashlib.sha256(repr((known, patients)).encode()).hexdigest()[:24]
    path = Path(cache, "results", f"{name}.json")
    if not path.exists():
        result = json.dumps(compute(*args))
        with replacing(path) as temporary:
            temporary.write_text(result)
    return json.loads(path.read_text())


@functools.cache
def has_weights(backbone):
    """Tell whether a backbone's published weights can be had."""
    try:
        with redirect_stdout(sys.stderr):
            hf.DeepFeatures(backbone).fit(hf.make_phantoms(1).images)
    except OSError:
        return False
    return True


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
