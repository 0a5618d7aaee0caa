"""How much memory this process may use."""

from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def usable_memory() -> int:
    """Give the machine's bytes of memory, or the lower limit of a container or a cluster job."""
    limits = [file.read_text().strip() for file in _limit_files() if file.is_file()]
    return min(psutil.virtual_memory().total, *(int(n) for n in limits if n.isdecimal()), 2**63)


def _limit_files() -> list[Path]:
    """On Linux, the limits of this process's control group and of each one above it apply."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    groups = {Path(), *own, *(parent for group in own for parent in group.parents)}
    return [
        file
        for group in groups
        for file in (
            _CGROUPS / group / "memory.max",
            _CGROUPS / "memory" / group / "memory.limit_in_bytes",
        )
    ]
