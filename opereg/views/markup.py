"""HTML and SVG as a tree, so that a string is always text and never markup."""

from __future__ import annotations

from typing import Any
from xml.etree.ElementTree import Element, tostring

from opereg.base.text import visible


def tag(name: str, /, *children: Element | str | None, **attributes: Any) -> Element:
    """`name` is a tag and its classes, as in "p.note". An underscore in a key is a hyphen."""
    name, *classes = name.split(".")
    given = attributes | ({"class": " ".join(classes)} if classes else {})
    node = Element(name, {key.replace("_", "-"): visible(str(it)) for key, it in given.items()})
    for child in children:
        if isinstance(child, Element):
            node.append(child)
        elif child and len(node):
            node[-1].tail = (node[-1].tail or "") + visible(child)
        elif child:
            node.text = (node.text or "") + visible(child)
    return node


def serialise(node: Element) -> str:
    return tostring(node, encoding="unicode", method="html")
