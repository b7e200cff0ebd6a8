"""Descriptions of this machine's hardware and of this checkout."""

import platform
import subprocess
from pathlib import Path

from edgemark.backends.cuda import get_gpu_names

ROOT = Path(__file__).parents[2]
COMMIT_FILE = "COMMIT"  # holds the commit in a copy that has no .git

# By flag in /proc/cpuinfo, widest first: the instruction set's name, and OpenBLAS's kernel for it.
_SIMD_EXTENSIONS = {"avx512vl": ("AVX-512", "SkylakeX"), "avx2": ("AVX2", "Haswell")}


def describe_processor() -> str:
    """Returns the processor's name and its widest SIMD instruction set."""
    name = _read_cpu_info().get("model name", platform.machine())
    return f"{name}, {simd[0]}" if (simd := _get_widest_simd()) else name


def describe_hardware(device: str, count: int = 1) -> str:
    """Describes `count` cores of the processor, or `count` ranks on the first GPU."""
    if device == "cuda":
        return get_gpu_names()[0] if count == 1 else f"{count} ranks on {get_gpu_names()[0]}"
    return f"{'one core' if count == 1 else f'{count} cores'} of {describe_processor()}"


def get_blas_environment() -> dict[str, str]:
    """Returns the variable that selects OpenBLAS's kernel. By default, a processor newer than it gets a slow one."""
    return {"OPENBLAS_CORETYPE": simd[1]} if (simd := _get_widest_simd()) else {}


def get_commit() -> str:
    """Returns the abbreviated commit, with "-dirty" if files have changed since, or "unknown"."""
    if (ROOT / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"
    return (ROOT / COMMIT_FILE).read_text().strip() if (ROOT / COMMIT_FILE).exists() else "unknown"


def _read_cpu_info() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def _get_widest_simd() -> tuple[str, str] | None:
    flags = _read_cpu_info().get("flags", "").split()
    return next((names for flag, names in _SIMD_EXTENSIONS.items() if flag in flags), None)
