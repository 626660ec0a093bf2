"""Segmenting and comparing finished tables, with the same kinds of field as the monitor."""

from monitor.offline.comparing import Difference, KeyDifference, compare_tables
from monitor.offline.inputs import Input
from monitor.offline.segmenting import Segmentation, segment_table

__all__ = ["Difference", "Input", "KeyDifference", "Segmentation", "compare_tables", "segment_table"]
