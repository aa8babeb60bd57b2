"""Giving every side free memory of the same kind.

A virtual machine may hand idle memory back to its host, which Linux does two seconds after some is
freed. That stalls the disk, and touching the memory again takes five to fifteen times as long as
touching what was just freed. Either cost would fall on one side by chance.
"""

import mmap
import time

LEAST, WORKING, MOST = 2**23, 2**26, 2**31  # bytes
DELAY, MARGIN = 2, 0.3  # seconds; a timer that long may be a quarter of one late


class Reserve:
    """Keeps free memory at hand for a job that reads `size` bytes, works, and writes."""

    def __init__(self, size):
        wanted = min(2 * size + WORKING, MOST) if size >= LEAST else 0
        self.size, self.due = wanted // mmap.PAGESIZE * mmap.PAGESIZE, 0

    def refresh(self, seconds):
        """Unless a run of that length can end before the hand-back, holds the memory past it."""
        began = time.monotonic()
        if not self.size or began + seconds + MARGIN < self.due:
            return
        with mmap.mmap(-1, self.size, flags=mmap.MAP_PRIVATE) as pages:
            pages.madvise(mmap.MADV_HUGEPAGE)
            pages[:: mmap.PAGESIZE] = bytes(self.size // mmap.PAGESIZE)
            due = self.due if began < self.due else began + DELAY
            time.sleep(max(due + MARGIN - time.monotonic(), 0))
            self.due = time.monotonic() + DELAY
