"""Numbers as results state them."""

import math
from typing import Any


def direction(report: Any) -> str:
    """What follows the estimand where the usual order is turned round."""
    return "; lower is better" * report.minimize


def digits(result: Any) -> tuple[str, str, str]:
    """The value, interval and standard error, to the digits that the error warrants."""
    if not math.isfinite(result.value):
        return "no answer", "-", "-"
    low, high = result.interval
    width = high - low if math.isfinite(high - low) else 0.0
    scale = max(result.stderr, width / 100, abs(result.value) * 1e-5) or 1.0
    form = f",.{max(0, 1 - math.floor(math.log10(scale)))}f" if 1e-7 <= scale < 1e9 else ".3g"
    return f"{result.value:{form}}", f"{low:{form}} to {high:{form}}", f"{result.stderr:{form}}"
