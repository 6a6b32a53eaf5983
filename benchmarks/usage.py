"""What a piece of work costs this process. It reads Linux's /proc.

python benchmarks/usage.py COMMAND ...    prints a command's CPU seconds and peak bytes
"""

import re
import resource
import subprocess
import sys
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


if __name__ == "__main__":
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss)
