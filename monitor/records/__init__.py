"""From messages to numbers: decoding, keys and times, the kinds of field and their encoding."""

from monitor.records.decoding import decode
from monitor.records.selection import check_names, record_keys
from monitor.records.times import record_times, time_field

__all__ = ["check_names", "decode", "record_keys", "record_times", "time_field"]
