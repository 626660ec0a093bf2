"""The settings, and how they are read."""

from monitor.config.loading import load
from monitor.config.settings import Config, Detection, Duration, FieldType, Limits, Records

__all__ = ["Config", "Detection", "Duration", "FieldType", "Limits", "Records", "load"]
