import math


def covers(interval, truth):
    """Whether an interval holds the truth. One without bounds says nothing, so it does not."""
    low, high = interval
    return math.isfinite(high - low) and low <= truth <= high
