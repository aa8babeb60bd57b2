"""Giving every side free memory of the same kind.

A virtual machine may hand idle memory back to its host. Touching that again takes five to fifteen
times as long as touching memory that was just freed, and the cost would fall on one side by chance.
"""

import mmap
import time

LEAST, MOST = 2**24, 2**31  # bytes
FRESH_FOR = 1  # seconds


class Reserve:
    """Keeps free memory at hand for a job that reads `size` bytes, and for what it writes."""

    def __init__(self, size):
        self.size, self.touched = min(2 * size, MOST) // mmap.PAGESIZE * mmap.PAGESIZE, 0

    def refresh(self):
        if self.size < LEAST or time.monotonic() - self.touched < FRESH_FOR:
            return
        with mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE) as pages:
            pages.madvise(mmap.MADV_HUGEPAGE)
            pages[:: mmap.PAGESIZE] = bytes(self.size // mmap.PAGESIZE)
        self.touched = time.monotonic()
