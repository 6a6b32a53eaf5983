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


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_file_keeps_its_mode_and_its_link(tmp_path, mode):
    real, link = tmp_path / "store" / "blob", tmp_path / "logs.csv"
    real.parent.mkdir()
    link.symlink_to("store/blob")
    for text in "first", "second":  # the first creates what the link points to
        with atomic_path(link) as temporary:
            assert (temporary.name, temporary.parent.parent) == ("logs.csv", real.parent)
            temporary.write_text(text)
        if text == "first":
            real.chmod(mode)
    assert link.is_symlink() and real.read_text() == "second"
    assert real.stat().st_mode & 0o777 == mode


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


@pytest.mark.parametrize("create", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_only_a_regular_file_is_replaced(tmp_path, create):
    create(tmp_path / "out")
    with pytest.raises(InputError, match="Name a file"), atomic_path(tmp_path / "out"):
        pass
