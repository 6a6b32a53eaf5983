from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import opereg
from opereg import InputError, as_policy, epsilon_greedy, greedy, softmax, stochastic
from opereg.cli.policies import PolicyChoice, chosen_policy

SEEN = np.random.default_rng(0).normal(size=(60, 2))
ACTIONS = np.where(SEEN[:, 0] > 0, 2, 0)
MODEL = make_pipeline(StandardScaler(), LogisticRegression()).fit(SEEN, ACTIONS)


@pytest.fixture
def path(tmp_path):
    joblib.dump(MODEL, tmp_path / "model.joblib")
    return str(tmp_path / "model.joblib")


def test_forms(path):
    probabilities = MODEL.predict_proba(SEEN)
    assert np.allclose(stochastic(path)(SEEN), probabilities)
    assert np.array_equal(greedy(path)(SEEN), np.eye(2)[MODEL.predict(SEEN) // 2])
    assert np.allclose(
        softmax(path, 0.5)(SEEN), probabilities**2 / (probabilities**2).sum(axis=1)[:, None]
    )
    with pytest.raises(InputError, match=r"opereg\.stochastic\(model\).*--form"):
        as_policy(MODEL)


@pytest.mark.parametrize("kind", [int, float, str])
def test_an_action_that_was_never_a_class(kind):
    model, labels = RidgeClassifier().fit(SEEN, ACTIONS.astype(kind)), np.array([2, 1, 0])
    best = model.predict(SEEN).astype(int)[:, None] == labels
    assert np.array_equal(as_policy(model, labels)(SEEN), best)
    assert np.allclose(as_policy(epsilon_greedy(model, 0.3), labels)(SEEN), 0.7 * best + 0.1)
    with pytest.raises(InputError, match="as they are logged"):
        as_policy(model, np.array(["a", "b"]))


def test_evaluate_weighs_by_the_classes():
    actions = np.arange(60) % 3
    logs = {"observations": SEEN, "actions": actions, "rewards": actions + 1.0}
    logs |= {"terminals": np.ones(60, bool), "propensities": np.full(60, 1 / 3)}
    probabilities = np.insert(MODEL.predict_proba(SEEN), 1, 0, axis=1)[np.arange(60), actions]
    report = opereg.evaluate(logs, stochastic(MODEL), estimators=["pdis"])
    assert report.value == pytest.approx(np.mean(3 * probabilities * (actions + 1)))


@pytest.mark.filterwarnings("error")
def test_feature_names():
    frame = pd.DataFrame({"age": SEEN[:, 0], "city": np.where(SEEN[:, 1] > 0, "x", "y")})
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(frame, np.where(ACTIONS, "b", "a"))
    seen = {"obs_city": frame["city"].to_numpy(str), "age": SEEN[:, 0]}
    assert np.allclose(stochastic(model)(seen), model.predict_proba(frame))
    with pytest.raises(InputError, match="reads city"):
        stochastic(model)({"age": SEEN[:, 0], "town": seen["obs_city"]})
    named = LogisticRegression().fit(frame := pd.DataFrame(SEEN, columns=["a", "b"]), ACTIONS)
    assert np.allclose(stochastic(named)(SEEN), named.predict_proba(frame))


def test_a_regressor_is_deterministic():
    policy = as_policy(LinearRegression().fit(SEEN, SEEN @ [1, 2]))
    assert np.allclose(policy.sample(SEEN, None), SEEN @ [[1], [2]])
    assert policy.name == "greedy LinearRegression"


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        ({"form": "stochastic"}, "stochastic LogisticRegression"),
        ({"form": "greedy", "epsilon": 0.1}, "greedy LogisticRegression with epsilon 0.1"),
        ({"temperature": 2.0}, "softmax LogisticRegression at temperature 2"),
    ],
)
def test_the_commands_options(path, choice, name):
    policy = chosen_policy(path, PolicyChoice(**choice), np.arange(3), False)
    assert (policy.name, policy(SEEN).shape) == (name, (60, 3))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"form": "softmax"}, "needs a temperature"),
        ({"form": "greedy", "temperature": 1.0}, "is for softmax"),
        ({"temperature": 0.0}, "positive"),
        ({"form": "greedy", "noise": 0.1}, "Add epsilon"),
        ({"vecnormalize": "none"}, "does not apply"),
    ],
)
def test_options_that_do_not_fit(path, choice, message):
    with pytest.raises(InputError, match=message):
        chosen_policy(path, PolicyChoice(**choice), np.arange(3), False)


def test_a_model_in_a_python_file_keeps_its_forms_name(path, tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(
        "from sklearn.linear_model import RidgeClassifier\n"
        "model = RidgeClassifier().fit([[0], [1]], [0, 1])"
    )
    for make in as_policy, greedy:
        assert make(f"{script}:model").name == "greedy RidgeClassifier"


@pytest.mark.parametrize(
    ("source", "message"),
    [(LogisticRegression(), "not fitted"), ("uniform", "no forms"), (np.eye(2), "no forms")],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        greedy(source)


@pytest.mark.parametrize("continuous", [False, True])
def test_columns_in_another_order_than_the_models_go_by_name(continuous):
    features = pd.DataFrame(SEEN, columns=["weight", "age"])
    actions = SEEN[:, 0] if continuous else ACTIONS // 2
    table = features.add_prefix("obs_").assign(action=actions, reward=SEEN[:, 1], propensity=0.5)
    if continuous:
        policy = opereg.with_noise(LinearRegression().fit(features, actions), 1.0)
    else:
        policy = epsilon_greedy(LogisticRegression().fit(features, actions), 0.2)
    run = partial(opereg.evaluate, policy=policy, estimators=["wpdis"])
    listed = run(table, columns={"obs": "obs_weight,obs_age"})
    assert run(table).value == run(table.assign(obs_extra=1.0)).value == listed.value
    with pytest.raises(InputError, match="reads weight, age, but the logs have obs_age, obs_mass"):
        run(table.rename(columns={"obs_weight": "obs_mass"}))
