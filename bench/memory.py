"""Giving every side free memory of the same kind.

A virtual machine may hand idle memory back to its host. Touching that again takes five to fifteen
times as long as touching memory that was just freed, and the cost would fall on one side by chance.
"""

import mmap
import time

LEAST, WORKING, MOST = 2**23, 2**26, 2**31  # bytes
FRESH_FOR = 1  # seconds


class Reserve:
    """Keeps free memory at hand for a job that reads `size` bytes, works, and writes."""

    def __init__(self, size):
        wanted = min(2 * size + WORKING, MOST) if size >= LEAST else 0
        self.size, self.touched = wanted // mmap.PAGESIZE * mmap.PAGESIZE, 0

    def refresh(self):
        if not self.size or time.monotonic() - self.touched < FRESH_FOR:
            return
        with mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE) as pages:
            pages.madvise(mmap.MADV_HUGEPAGE)
            pages[:: mmap.PAGESIZE] = bytes(self.size // mmap.PAGESIZE)
        self.touched = time.monotonic()
