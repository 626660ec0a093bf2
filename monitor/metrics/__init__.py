"""What the daemon shows of itself over HTTP. docs/metrics.md describes it."""

from monitor.metrics.board import Board
from monitor.metrics.server import serving
from monitor.metrics.watch import Watch

__all__ = ["Board", "Watch", "serving"]
