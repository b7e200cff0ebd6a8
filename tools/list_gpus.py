"""Prints the names of this machine's GPUs. The Makefile runs it before it downloads or builds anything for CUDA."""

from edgemark.backends.cuda import get_gpu_names
from tools.common.entry_point import run_main

if __name__ == "__main__":
    run_main(lambda: print(*get_gpu_names(), sep="\n"))
