"""What a piece of work costs this process. It reads Linux's /proc."""

import re
import time
from pathlib import Path


def cost(work):
    """The result of `work()`, its CPU seconds, and the bytes that it added at its peak."""
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, start = _memory("VmRSS"), time.process_time()
    result = work()
    return result, time.process_time() - start, _memory("VmHWM") - before


def _memory(key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
