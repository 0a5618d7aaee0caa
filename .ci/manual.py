"""Run the examples, and each page's Python and shell blocks in order, in a temporary folder.

A block after the comment ``<!-- not run -->`` installs the package, or needs real data.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"(<!-- not run -->\n)?^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(path):
    if path.suffix == ".py":
        return [[sys.executable, path]]
    blocks = [block[1:] for block in BLOCK.findall(path.read_text("utf-8")) if not block[0]]
    runners = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    code = {kind: "\n".join(text for k, text in blocks if k == kind) for kind in runners}
    return [[*runners[kind], text] for kind, text in code.items() if text]


if __name__ == "__main__":
    everything = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    for path in [Path(name).resolve() for name in sys.argv[1:]] or sorted(everything):
        with tempfile.TemporaryDirectory() as folder:
            for command in commands(path):
                start = time.perf_counter()
                options = {"cwd": folder, "env": os.environ | {"MPLBACKEND": "Agg"}}
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
                print(f"{path.relative_to(ROOT)}: {time.perf_counter() - start:.0f} s", flush=True)
