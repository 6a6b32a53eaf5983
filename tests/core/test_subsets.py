from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opereg import InputError, Trajectories
from opereg.data.subsets import gather, join, select, shortened
from same_logs import assert_same

LOGS = Trajectories(
    observations={"x": np.arange(16.0).reshape(8, 2), "more": (np.array(list("abcdefgh")),)},
    actions=np.arange(8) % 2,
    rewards=np.arange(8),
    offsets=np.array([0, 2, 3, 6, 8]),
    terminated=np.array([False, True, False, False]),
    log_propensities=-np.arange(8),
    final_observations={"x": np.array([[-1.0, -2], [-3, -4]]), "more": (np.array(["y", "z"]),)},
    has_final=np.array([True, False, True, False]),
    episode_ids=np.array([7, 5, 9, 8]),
    units=np.array(["u", "v", "u", "w"]),
    weights=np.array([1, 2, 3, 4]),
    time_limit=3,
    notes=("Made by hand.",),
)


def test_a_mask_picks_whole_episodes():
    picked = select(LOGS, np.array([False, True, True, False]))
    assert picked.rewards.tolist() == [2, 3, 4, 5]
    assert picked.offsets.tolist() == [0, 1, 4]
    assert (picked.episode_ids.tolist(), picked.units.tolist()) == ([5, 9], ["v", "u"])
    assert picked.final_observations["x"].tolist() == [[-3, -4]]
    assert_same(select(LOGS, slice(1, 3)), picked)
    assert np.shares_memory(select(LOGS, slice(1, 3)).rewards, LOGS.rewards)


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(1, 3)))
def test_joining_undoes_cutting(cuts):
    bounds = [None, *sorted(cuts), None]
    parts = [select(LOGS, slice(*bounds[i : i + 2])) for i in range(len(cuts) + 1)]
    assert_same(join(parts), LOGS)


def test_only_some_parts_need_final_observations():
    bare = replace(select(LOGS, slice(1, 2)), final_observations=None)
    assert_same(join([bare, select(LOGS, slice(2, 4))]), select(LOGS, slice(1, 4)))


def test_no_episodes_and_repeated_ones_are_refused():
    with pytest.raises(InputError, match="no steps"):
        select(LOGS, np.zeros(4, bool))
    with pytest.raises(InputError, match="repeat"):
        join([LOGS, LOGS])


LOST = replace(LOGS, rewards=np.arange(8) % 7, unobserved=np.array([False, False, False, True]))


def test_a_missing_outcome_stays_with_its_step():
    assert gather(LOST, np.array([3, 0, 3])).unobserved.tolist() == [True, False, True]
    assert shortened(LOST, 2).unobserved[3] and not shortened(LOST, 1).unobserved.any()
    assert_same(join([select(LOGS, slice(0, 1)), select(LOST, slice(1, 4))]), LOST)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.arange(8)}, "episode 8 is unobserved"),
        ({"terminated": np.ones(4, bool)}, "episode 8 is unobserved"),
        ({"weights": [1, 0, 1, 1]}, "episode 5, step 0.* not a sampling weight"),
        ({"weights": np.ones(8)}, "one for each episode"),
    ],
)
def test_weights_and_missing_outcomes_are_checked(change, message):
    with pytest.raises(InputError, match=message):
        replace(LOST, **change)


@pytest.mark.parametrize("seed", range(4))
def test_a_split_keeps_episodes_and_units_whole(seed):
    first, rest = LOST.split(1 / 3, seed)
    assert len(set(first.units)) == 1 and not set(first.units) & set(rest.units)
    assert_same(first, select(LOST, np.isin(LOST.units, first.units)))
    assert_same(rest, select(LOST, ~np.isin(LOST.units, first.units)))
    assert [it.n_episodes for it in replace(LOST, units=None).split(0.75, seed)] == [3, 1]


def test_a_split_follows_its_seed_and_needs_two_sides():
    firsts = [tuple(LOGS.split(0.4, seed)[0].episode_ids) for seed in (*range(9), 0)]
    assert firsts[0] == firsts[-1] and len(set(firsts)) == 3
    with pytest.raises(InputError, match="none of the 3 units"):
        LOGS.split(0.1)
