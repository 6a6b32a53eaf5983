import subprocess
import sys

import numpy as np
import pytest

from opereg import InputError, as_policy, load

STATES = np.array([1, 0, 1])
TABLE = [[0.25, 0.75], [1.0, 0.0]]
EXPECTED = [TABLE[1], TABLE[0], TABLE[1]]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path


def test_trajectories_and_policies_pass_through():
    logs = load({"observations": [0], "actions": [0], "rewards": [1], "terminals": [1]})
    policy = as_policy(TABLE)
    assert load(logs) is logs
    assert as_policy(policy) is policy


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.csv", "absent.csv: no such file"),
        ("inner.csv", "inner.csv: this is a folder"),
        ("empty.csv", "empty.csv: the file is empty"),
        ("book.docx", "book.docx: unknown format"),
    ],
)
@pytest.mark.parametrize("read", [load, as_policy])
def test_unreadable_paths(folder, read, name, message):
    (folder / "inner.csv").mkdir()
    (folder / "empty.csv").touch()
    (folder / "book.docx").write_text("PK")
    with pytest.raises(InputError, match=message):
        read(name)


@pytest.mark.parametrize("read", [load, as_policy])
def test_unknown_objects(read):
    with pytest.raises(InputError, match="from a complex"):
        read(0.5j)


def test_an_adapter_that_does_not_import_is_skipped_and_mentioned(folder):
    (folder / "faulty-1.dist-info").mkdir()
    (folder / "faulty-1.dist-info/METADATA").write_text("Name: faulty\nVersion: 1\n")
    (folder / "faulty-1.dist-info/entry_points.txt").write_text("[opereg]\nfaulty = faulty\n")
    (folder / "faulty.py").write_text(
        "import opereg\n@opereg.hookimpl\n"
        "def opereg_adapters(): return [opereg.Spec('gone', 'no_such_module:Reader')]"
    )
    code = "import opereg; print(opereg.as_policy([1.0]).name); opereg.load(3)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "table\n"
    assert "Adapter gone was skipped" in run.stderr
    assert "no_such_module" in run.stderr


def test_functions_tables_and_vectors():
    assert as_policy(lambda states: np.array(TABLE)[states])(STATES).tolist() == EXPECTED
    assert as_policy(np.array(TABLE))(STATES).tolist() == EXPECTED
    assert as_policy([0.25, 0.75])({"x": np.zeros((3, 4))}).tolist() == [[0.25, 0.75]] * 3


def test_uniform_needs_the_actions():
    assert as_policy("uniform", np.array(["a", "b"]))(STATES).tolist() == [[0.5, 0.5]] * 3
    with pytest.raises(InputError, match="discrete actions"):
        as_policy("uniform")


@pytest.mark.parametrize("name", ["my_rules.py:act", "my_rules:act", "my_rules:Box.table"])
def test_policies_by_name(folder, name):
    (folder / "my_rules.py").write_text(
        f"import numpy as np\nclass Box: table = np.array({TABLE})\n"
        "def act(states): return Box.table[states]\n"
        "if __name__ == '__main__': raise SystemExit"
    )
    policy = as_policy(name)
    assert policy.name == name
    assert policy(STATES).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rules.py:absent", "has no absent. It defines: act"),
        ("rules.py", "rules.py:policy"),
        ("bad.py:act", "cannot import bad.py: ZeroDivisionError"),
        ("no_such_module:act", "cannot import no_such_module"),
    ],
)
def test_bad_names(folder, name, message):
    (folder / "rules.py").write_text("act = [1.0]")
    (folder / "bad.py").write_text("1 / 0")
    with pytest.raises(InputError, match=message):
        as_policy(name)


def test_a_column_mapping_is_a_dict_and_is_never_ignored():
    arrays = {"observations": [0], "actions": [0], "rewards": [1], "terminals": [1]}
    with pytest.raises(InputError, match="Give a dict"):
        load(arrays, "reward=click")
    with pytest.raises(InputError, match="loaded already"):
        load(load(arrays), {"reward": "click"})


def test_a_class_is_no_policy():
    with pytest.raises(InputError, match="Give an instance"):
        as_policy(dict)


def test_a_policy_that_raises_is_told_where_and_on_what():
    policy = as_policy(lambda seen: seen[:, 0])
    message = r"TypeError.*test_loading.py, line \d+.*tuple of arrays of shapes \(3,\), \(3,\)"
    with pytest.raises(InputError, match=message) as caught:
        policy((STATES, STATES))
    assert isinstance(caught.value.__cause__, TypeError)
