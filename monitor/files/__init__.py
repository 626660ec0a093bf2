"""Files as people save them, read into batches."""

from monitor.files.options import Dialect, Listener
from monitor.files.reading import read, read_baseline

__all__ = ["Dialect", "Listener", "read", "read_baseline"]
