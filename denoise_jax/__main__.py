"""The process of the `denoise-jax` command, which `python -m denoise_jax` starts too."""

import gc
import os
import sys

# XLA maps a large program's scratch memory anew for each call, and faulting that in by small pages takes a tenth of a
# stack's time. NumPy asks for huge pages itself. glibc reads this only as a process starts.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def run() -> None:
    if sys.platform == "linux" and not HUGE_PAGES.keys() <= os.environ.keys():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | HUGE_PAGES)
    gc.set_threshold(100_000)  # Importing and tracing make a million lasting objects, which are not worth searching.
    from denoise_jax.cli import compile_cache, main

    compile_cache.hasten()
    status = main.main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
