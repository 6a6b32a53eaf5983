import os

import pytest

from opereg import InputError
from opereg.base.files import atomic_path


def test_the_file_changes_only_when_the_block_ends(tmp_path):
    path = tmp_path / "logs.csv"
    path.write_text("old")
    mode = path.stat().st_mode
    with atomic_path(str(path)) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "logs.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="no folder"), atomic_path(tmp_path / "absent" / "a.csv"):
        pass


@pytest.mark.parametrize("create", [os.mkdir, os.mkfifo])
def test_only_a_regular_file_is_replaced(tmp_path, create):
    create(tmp_path / "out")
    with pytest.raises(InputError, match="Name a file"), atomic_path(tmp_path / "out"):
        pass
