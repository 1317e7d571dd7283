"""Plain functions that find duplicate documents."""
