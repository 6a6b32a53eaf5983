"""Excel workbooks, Feather, and text as Excel saves it on Windows."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from opereg import InputError, as_policy, load
from same_logs import assert_same

ROWS = [
    ["episode", "obs", "action", "reward", "terminated"],
    [7, 0.1, "café", 1, False],
    [7, 2.5, "thé €", -0.25, True],
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
POLICY = [["state", "café", "thé €"], [0, 0.25, 0.75], [1, 1, 0]]


def assert_holds_the_rows(path):
    assert_same(replace(load(path), notes=()), replace(load(FRAME), notes=()))


def cell(value):
    if value is None:
        return "<c/>"
    if not isinstance(value, str):
        return f'<c t="{"b" if isinstance(value, bool) else "n"}"><v>{value + 0}</v></c>'
    return f'<c t="{"e" if value[0] == "#" else "str"}"><v>{value}</v></c>'


def workbook(path, **sheets):
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{it}" r:id="{it}"/>' for it in sheets)

    def links(kind, targets):
        link = f'<Relationship Id="{{}}" Type="{schema}/{kind}" Target="{{}}"/>'
        return f"<Relationships>{''.join(link.format(*it) for it in targets)}</Relationships>"

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", links("officeDocument", [("book", "xl/workbook.xml")]))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{schema}"><sheets>{listed}</sheets></workbook>'
        )
        parts = [(name, f"worksheets/{name}.xml") for name in sheets]
        book.writestr("xl/_rels/workbook.xml.rels", links("worksheet", parts))
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            text = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", text)
    return path


def saved(folder, rows, form):
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    if form == "xlsx":
        return workbook(folder / "table.xlsx", only=rows)
    if form == "feather":
        frame.to_feather(folder / "table.feather")
        return folder / "table.feather"
    frame.to_csv(folder / "table.csv", sep=";", decimal=",", index=False, encoding=form)
    return folder / "table.csv"


@pytest.mark.parametrize("form", ["xlsx", "feather", "cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_every_form_gives_the_same_logs_and_policy(tmp_path, form):
    assert_holds_the_rows(saved(tmp_path, ROWS, form))
    policy = as_policy(saved(tmp_path, POLICY, form))
    assert policy(np.array([1, 0])).tolist() == [[1, 0], [0.25, 0.75]]
    assert policy.action_labels.tolist() == POLICY[0][1:]


def test_a_note_names_the_code_page(tmp_path):
    assert "The text is read as WINDOWS-1252." in load(saved(tmp_path, ROWS, "cp1252")).notes


def test_a_table_may_lie_anywhere_in_a_workbook(tmp_path):
    moved = [["Trial 7"], [], *([None, *row] for row in ROWS[:2]), [], [None, *ROWS[2]]]
    path = workbook(tmp_path / "a.xlsx", about=[["By", "Jo"]], empty=[], data=moved)
    assert_holds_the_rows(path)


def test_rival_worksheets_are_not_chosen_among(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=ROWS, June=ROWS[:2])
    with pytest.raises(InputError, match=r"worksheets May, June\. .* --column sheet=May"):
        load(path)
    assert load(path, {"sheet": "june"}).n_steps == 1
    with pytest.raises(InputError, match="Name one of May, June"):
        load(path, {"sheet": "July"})


def test_an_error_in_a_formula_is_no_missing_outcome(tmp_path):
    path = workbook(tmp_path / "a.xlsx", only=[[], ["action", "reward"], [0, 1], [1, "#DIV/0!"]])
    with pytest.raises(InputError, match="row 4, column 'reward': '#DIV/0!' is not a number"):
        load(path)


def test_the_lock_file_of_an_open_workbook_is_passed_over(tmp_path):
    workbook(tmp_path / "a.xlsx", only=ROWS)
    (tmp_path / "~$a.xlsx").write_text("Jo")
    assert load(tmp_path).n_steps == 2


@pytest.mark.parametrize("name", ["a.xlsx", "a.feather"])
def test_unsound_files(tmp_path, name):
    (tmp_path / name).write_text("action,reward\n0,1\n")
    with pytest.raises(InputError, match=r"not a sound .* Save it again"):
        load(tmp_path / name)
