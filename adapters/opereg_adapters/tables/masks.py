"""Which actions could be taken in each row: `available_<action>` flags, or a list `available`."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opereg import InputError
from opereg.plugin import Array, combinations, distinct
from opereg_adapters.tables.actions import by_action, labelled
from opereg_adapters.tables.columns import Columns, how_to_map, listing
from opereg_adapters.tables.sheet import Sheet
from opereg_adapters.tables.spellings import is_text

_ADVICE = f"If these are no action masks, set them aside with {how_to_map('available', '')}."


def read_masks(
    sheet: Sheet, columns: Columns, actions: Array, known: Array | None
) -> tuple[Array, Array, Array]:
    """The actions, every action's label in sorted order, and (N, actions) flags.

    `known` are the labels, if `target_prob_*` columns have named them.
    """
    if actions.dtype.kind == "f":
        raise InputError(f"available needs discrete actions, and these are continuous. {_ADVICE}")
    if len(columns.positions["available"]) > 1:
        actions, labels, positions = by_action(sheet, columns, "available", actions)
        masks = np.column_stack([sheet.flags(column) for column in positions])
        names = listing([sheet.names[column] for column in positions])
        unnamed = ~np.asarray(_matches(actions, labels).any(axis=1))
        sheet.refuse(unnamed, columns["action"], f"has no column among {names}. Add one. {_ADVICE}")
    else:
        actions, labels, masks = _from_lists(sheet, columns["available"], actions)
    if known is None:
        return actions, labels, masks
    return actions, known, masks @ _matches(labels, known)


def _from_lists(sheet: Sheet, column: int, actions: Array) -> tuple[Array, Array, Array]:
    """From lists of the available actions, or of one flag for each numbered action."""
    if actions.ndim > 1:
        example = "_".join(map(str, actions[0]))
        raise InputError(
            f"the actions have parts, which a list cannot name. Give columns like "
            f"available_{example}. {_ADVICE}"
        )
    lists, codes = _distinct_lists(sheet, column)
    empty = np.array([not it for it in lists])[codes]
    sheet.refuse(empty, column, "names no action. List those that could be taken.")
    if (flags := _as_flags(sheet, column, lists)) is not None:
        if actions.dtype.kind == "U":
            problem = "flags do not say which action each stands for. List the actions' names."
            raise sheet.fault(0, column, problem)
        return actions, np.arange(flags.shape[1]), flags[codes]
    words = sorted({word for it in lists for word in it})
    actions, named = labelled(actions, words)
    labels = np.union1d(named, actions)
    if labels.dtype.kind != "U" and labels[0] >= 0:  # integers are a policy's column numbers
        labels = combinations([labels[-1] + 1])[:, 0]
    place = dict(zip(words, labels.searchsorted(named), strict=True))
    masks = np.zeros((len(lists), len(labels)), bool)
    for mask, listed in zip(masks, lists, strict=True):
        mask[[place[word] for word in listed]] = True
    return actions, labels, masks[codes]


def _distinct_lists(sheet: Sheet, column: int) -> tuple[list[list[str]], Array]:
    """The words of each distinct cell, and (N,) positions among those."""
    cells = sheet.columns[column]
    if pa.types.is_nested(cells.type):
        try:
            lists = cells.cast(pa.large_list(pa.string()))
        except pa.ArrowException:
            problem = f"cannot use values of type {cells.type}. Give lists of actions."
            raise sheet.fault(0, column, problem) from None
        cells = pc.binary_join(lists, "\0")
        split = "\0"
    else:
        cells = cells if is_text(cells) else cells.cast(pa.string())
        split = ""
    coded = cells.fill_null("").combine_chunks().dictionary_encode()
    texts = coded.dictionary.to_pylist()
    words = [text.split(split) if split else _words(text) for text in texts]
    return [[word for word in it if word] for it in words], coded.indices.to_numpy()


def _words(text: str) -> list[str]:
    """The items of a list as Python, numpy, JSON or a person writes it."""
    inner = text.strip().strip("[](){}")
    if quoted := re.findall(r"""(['"])(.*?)\1""", inner):
        return [word for _, word in quoted]
    spaced = re.fullmatch(r"(?i)([-\d.\s]|true|false)+", inner)
    separator = r"\s+" if spaced else "[,;|]"
    return [word.strip().removesuffix(".") for word in re.split(separator, inner)]


def _as_flags(sheet: Sheet, column: int, lists: list[list[str]]) -> Array | None:
    """(lists, actions) if the lists hold flags. No list of actions would repeat a 0 or a 1."""
    words = {word.lower().removesuffix(".0") for it in lists for word in it}
    if not (words <= {"true", "false"} or words <= {"0", "1"}):
        return None
    if words <= {"0", "1"} and all(len(it) == len(set(it)) for it in lists):
        if len(lists) > 1 and all(len(it) == 2 for it in lists):
            problem = (
                "0 and 1 could be actions or flags. Sort the actions, or write true and false."
            )
            raise sheet.fault(0, column, problem)
        return None
    if len({len(it) for it in lists}) > 1:
        raise sheet.fault(0, column, "the rows differ in length. Give a flag for every action.")
    return np.array([[word.lower()[0] in "1t" for word in it] for it in lists])


def _matches(actions: Array, labels: Array) -> Array:
    """(N, A) whether each action is each label."""
    codes = distinct(np.concatenate([labels, actions]))[1]
    return codes[len(labels) :, None] == codes[: len(labels)]
