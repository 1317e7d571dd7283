"""Memory for large arrays that goes back to the system when it is freed."""

import contextlib
import mmap


def own_pages(size: int) -> mmap.mmap:
    """Returns zeros. On the heap, they could cause fragmentation, which raises the peak memory."""
    pages = mmap.mmap(-1, max(1, size), mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # Huge pages mean fewer page faults.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages
