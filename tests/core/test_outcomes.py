"""Several outcomes in one comparison, and guardrails."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from opereg import InputError, compare, evaluate, load
from opereg.cli import main
from opereg.io import blocks

ACTIONS = np.arange(1200) % 3
NOISE = np.tile([0.5, -0.5], 600)
LOGS = pd.DataFrame(
    {
        "action": ACTIONS,
        "propensity": 1 / 3,
        "reward": np.array([0, 2, 3])[ACTIONS] + NOISE,
        "latency": np.array([10, 12, 26])[ACTIONS] - NOISE,
        "revenue": np.array([5, 2, 5])[ACTIONS] + NOISE,
    }
)
POLICIES = {"medium": [0, 1, 0], "large": [0, 0, 1]}


def run(logs=LOGS, policies=POLICIES, **more):
    return compare(logs, policies, **{"estimators": "wis", "folds": 1} | more)


@pytest.mark.parametrize("in_blocks", [False, True])
def test_each_outcome_is_what_it_would_be_alone(tmp_path, monkeypatch, in_blocks):
    LOGS.to_parquet(path := tmp_path / "logs.parquet")
    monkeypatch.setattr(blocks, "BLOCK_STEPS", 500 if in_blocks else 5000)
    found = run(path, outcomes=["latency", "revenue"])
    assert found.outcomes["latency"].difference("large").value == pytest.approx(10)
    for column, its in {"reward": found, **found.outcomes}.items():
        columns = {"reward": column, "ignore": "*"}
        alone = evaluate(path, POLICIES["large"], columns=columns, estimators="wis", folds=1)
        assert its["large"].interval == alone.interval


@pytest.mark.parametrize(
    ("guardrails", "improvements"),
    [
        ({"latency": 20}, ["large", "medium"]),
        ({"latency": 5}, ["medium"]),
        ({"latency": 10.01}, ["medium"]),  # true, but not shown
        ({"revenue": -1}, ["large"]),
        ({"latency": 5, "revenue": -1}, []),
    ],
)
def test_an_improvement_holds_every_guardrail(guardrails, improvements):
    found = run(guardrails=guardrails)
    assert found.ranking == ["large", "medium"] and found.improvements == improvements
    assert found.recommendation.startswith(f"Choose {improvements[0]}" if improvements else "Keep")
    assert ("guardrail" in found.recommendation) == (len(improvements) < 2)
    assert "beats every other" not in found.recommendation or improvements[0] == "large"


@pytest.mark.parametrize(("limit", "status"), [("+20", 0), ("+5", 1), ("5", 2)])
def test_the_gate(tmp_path, monkeypatch, limit, status):
    monkeypatch.chdir(tmp_path)
    LOGS.to_csv("logs.csv", index=False)
    np.save("large.npy", [0.0, 0, 1])
    command = f"compare logs.csv --policy large.npy -e wis --guardrail latency={limit} --json"
    result = CliRunner().invoke(main, [*command.split(), "--require-improvement"])
    assert result.exit_code == status, result.output
    if status < 2:
        found = json.loads(result.stdout)
        assert found["outcomes"]["latency"]["holding"] == found["gate"]["passing"]


def test_a_change_to_the_natural_action_reads_no_rewards():
    found = run(policies=["min(action, 1)"], behavior=[1 / 3] * 3, outcomes="latency")
    assert found.outcomes["latency"].first.value == pytest.approx((10 + 12 + 12) / 3)


def test_a_policy_that_reads_earlier_rewards_is_refused():
    def stop_when_ahead(seen, history):
        return np.eye(3)[(history.rewards.sum(axis=1) > 5).astype(int)]

    with pytest.raises(InputError, match="outcome latency: a policy reads earlier rewards"):
        run(
            LOGS.assign(episode=np.arange(1200) // 2),
            [stop_when_ahead],
            outcomes=["latency", "revenue"],
        )


def test_outcomes_of_a_wide_table_are_shown():
    wide = LOGS.assign(action_2=np.arange(1200) // 6 % 3).drop(columns=["propensity", "revenue"])
    columns = {"action": "action;action_2"}
    found = run(wide, ["uniform"], guardrails={"latency": 1}, columns=columns)
    assert found.outcomes["latency"].logged_return == pytest.approx(16)
    for shown in str(found), found.to_html():
        assert "a rise of less than 1" in " ".join(shown.split())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"outcomes": "latncy"}, "no column 'latncy'"),
        ({"outcomes": "reward"}, "is the reward already"),
        ({"guardrails": {"latency": 0}}, "Give the rise that is allowed"),
        ({"interval": "betting", "return_range": (-1, 30)}, "Use the normal interval"),
        ({"q": np.zeros((1, 3))}, "a known q"),
        ({"logs": load(LOGS)}, "loaded logs keep one outcome"),
    ],
)
def test_what_holds_for_one_outcome_only_is_refused(more, message):
    with pytest.raises(InputError, match=message):
        run(**{"outcomes": "latency"} | more)
