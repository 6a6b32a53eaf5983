"""Users' text, made safe to show."""

import re

_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """With escapes for characters that a terminal obeys, or that reorder the text after them."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def visible_lines(text: str) -> str:
    """As `visible`, but line breaks stay."""
    return "\n".join(map(visible, text.split("\n")))


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
