import gzip
import json

import numpy as np
import pytest

from opereg import InputError, evaluate, load


def event(items="abc", action=1, cost=-1, probability=0.5, user=None, **more):
    return {
        "_label_cost": cost,
        "_label_probability": probability,
        "_label_Action": action,
        "a": sorted(range(1, len(items) + 1), key=lambda it: it != action),
        "c": {"User": [user or {"age": 30}], "_multi": [{"i": {"id": it}} for it in items]},
    } | more


@pytest.fixture
def read(tmp_path):
    def read(*events, **columns):
        lines = [it if isinstance(it, str) else json.dumps(it) for it in events]
        (tmp_path / "log.json").write_text("\n".join(lines))
        return load(tmp_path / "log.json", columns)

    return read


def test_actions_keep_their_names_wherever_they_stand(read):
    logs = read(event("abc", 2), event("db", 2, 3, 0.25, {"city": "Oslo"}))
    assert logs.actions.tolist() == ["b", "b"]
    assert logs.action_labels.tolist() == ["a", "b", "c", "d"]
    assert logs.available.tolist() == [[1, 1, 1, 0], [0, 1, 0, 1]]
    assert logs.rewards.tolist() == [1, -3]
    np.testing.assert_allclose(np.exp(logs.log_propensities), [0.5, 0.25])
    assert logs.observations["User_age"].tolist() == [30, 0]
    assert logs.observations["User_city"].tolist() == ["(missing)", "Oslo"]


def test_actions_without_names_go_by_place(read):
    logs = read(event("aab", 3), event("ab", 1), obs="")
    assert logs.actions.tolist() == [2, 0] and logs.observations.tolist() == [0, 0]


def test_uniform_is_even_among_the_actions_offered(read):
    events = [event("ab", 1, -4), event("ab", 2, 0)] * 2
    events += [event("abcd", action, -action, 0.25) for action in (1, 2, 3, 4)]
    assert evaluate(read(*events), "uniform", estimators="is").value == pytest.approx(2.25)


def test_dropped_and_other_lines(read):
    logs = read(event(pdrop=0.75), "", {"RewardValue": 1}, event(_skipLearn=True), event())
    assert logs.weights[0] / logs.weights[1] == pytest.approx(4)
    assert sum("passed over" in note for note in logs.notes) == 2


def test_many_compressed_files(tmp_path):
    for day in 1, 2:
        line = json.dumps(event(cost=day)).encode()
        (tmp_path / f"{day}.dsjson.gz").write_bytes(gzip.compress(line))
    assert load(tmp_path).rewards.tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"_label_cost": 1', "this is not JSON"),
        (event(cost=None), "_label_cost is None"),
        (event(probability=0), "'_label_probability': 0 "),
        (event(action=4), "not among those in a"),
        (event(a=[1, 9]), "does not describe every action"),
        (event(pdrop=1), "pdrop is 1"),
        ({"_outcomes": []}, "slates or conditional bandits"),
    ],
)
def test_bad_lines(read, line, message):
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        read(event(), "", line)
