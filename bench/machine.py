"""What a run was made on: hardware, versions, and how much else was running."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import subprocess
import time
from pathlib import Path

PACKAGES = ("numpy", "hdf5plugin", "imagecodecs", "hidefix", "pyfive", "tables", "safetensors")


def hardware(data: Path) -> dict[str, str]:
    cpuinfo = _text("/proc/cpuinfo")
    model = _find(r"model name\s*: (.*)", cpuinfo) or platform.machine()
    virtual = ", virtual machine" if " hypervisor" in cpuinfo else ""
    cache = _find(r"(\d+)K", _text("/sys/devices/system/cpu/cpu0/cache/index3/size"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    huge_pages = _find(r"\[(\w+)\]", _text("/sys/kernel/mm/transparent_hugepage/enabled"))
    return {
        "Processor": f"{model}, {len(os.sched_getaffinity(0))} CPUs{virtual}",
        "Memory": f"{memory / 2**30:.0f} GiB" + (f", {int(cache) >> 10} MiB L3" if cache else ""),
        "System": f"{platform.system()} {platform.release().split('-')[0]} {platform.machine()}",
        "File system": _output("findmnt", "-no", "FSTYPE", "-T", str(data)) or "unknown",
        "Transparent huge pages": huge_pages or "none",
    }


def versions() -> dict[str, str]:
    import h5py

    import h5fast
    from h5fast._native._calls import configuration

    engine = configuration()
    hdf5 = ".".join(map(str, engine["hdf5"]))
    found = {
        "h5fast": f"{h5fast.__version__} (libhdf5 {hdf5}, {engine['instruction_set']})",
        "h5py": f"{h5py.__version__} (libhdf5 {h5py.version.hdf5_version})",
        "Python": platform.python_version(),
    }
    for package in PACKAGES:
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = "absent"
    return found


def commit() -> str:
    return _output("git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty")


class OtherLoad:
    """How many CPUs other processes, or the hypervisor, have kept busy since this was made."""

    def __init__(self) -> None:
        self._start = time.perf_counter(), self._seconds()

    def cpus(self) -> float:
        wall, seconds = self._start
        return max(0.0, (self._seconds() - seconds) / (time.perf_counter() - wall))

    @staticmethod
    def _seconds() -> float:
        ours = {f"cpu{index}" for index in os.sched_getaffinity(0)}
        ticks = 0
        for name, *counts in map(str.split, _text("/proc/stat").splitlines()):
            if name in ours:
                user, nice, system, _, _, _, _, stolen = map(int, counts[:8])
                ticks += user + nice + system + stolen
        return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def _text(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _find(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
