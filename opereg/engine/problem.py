"""One policy on one `LogSource`. Nothing in it depends on any other policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from opereg.base.arrays import Array
from opereg.base.errors import InputError
from opereg.base.memo import Memo
from opereg.data.action_features import ActionFeatures
from opereg.data.asking import AnyPolicy
from opereg.data.census import Census
from opereg.data.clocks import Clocks
from opereg.data.estimand import Estimand
from opereg.data.leaks import check_leaks
from opereg.data.partial_targets import UniformSlots
from opereg.data.policies.continuous import MISMATCH, ContinuousPolicy
from opereg.data.policies.discrete import Policy, Uniform
from opereg.data.policies.logged import LoggingPolicy
from opereg.data.probing import gives_labels
from opereg.data.sample import Sample
from opereg.data.sampling import as_seen, sample_of, used_finals, view_of
from opereg.data.staying import Staying
from opereg.data.trajectories import Trajectories
from opereg.engine.roles import LOGGED_BEHAVIOR, Roles, is_learner
from opereg.engine.settings import Settings
from opereg.engine.source import LogSource, quietly
from opereg.io.action_features import as_action_features
from opereg.io.derived import with_mask
from opereg.io.policies import as_policy

T = TypeVar("T")


@dataclass(frozen=True)
class Recipe:
    """Makes a policy from the logs' action labels, and from whether the actions are continuous."""

    make: Callable[[Array | None, bool], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be estimated, and from what.

    Attributes:
        policy: the target; None for the probabilities in the logs.
        behavior: the logging policy, or each logger's by name, if the user gave it.
        shared: where the policies on this source keep the work that depends on none of them.
        staying: from a block to its rows' probabilities of staying, if those were modelled.
    """

    source: LogSource
    settings: Settings
    policy: AnyPolicy | None
    behavior: AnyPolicy | Mapping[str, AnyPolicy] | None
    shared: Memo | None = None
    staying: Callable[[Sample], Staying] | None = None
    _memo: Memo = field(default_factory=Memo)

    @classmethod
    def of(
        cls, source: LogSource, policy: Any, settings: Settings, shared: Memo | None = None
    ) -> Problem:
        if isinstance(target := _policy(policy, source), LoggingPolicy):
            # Its propensities count as 1, so no model of them applies, nor work shared with others.
            return cls(source, replace(settings, behavior=None, action_features=None), target, None)
        check_leaks(source.subsample)
        if target and target.context.action:  # its sample may do without the logged propensities
            shared = None
        known = None if is_learner(settings.behavior) else settings.behavior
        if isinstance(known, Mapping):
            loggers: Any = {str(name): _policy(it, source) for name, it in known.items()}
            return cls(source, replace(settings, behavior=None), target, loggers, shared)
        return cls(source, settings, target, _policy(known, source), shared)

    @property
    def estimand(self) -> Estimand:
        return self.source.estimand

    @cached_property
    def census(self) -> Census:
        episodes, (gamma, horizon) = self.source.episodes, self.estimand[:2]
        census = Census.of(episodes, gamma, horizon, used_finals(episodes, self.policy, horizon))
        if features := self.features:
            census = replace(census, action_range=features.range_of(episodes.known_actions))
        return replace(census, minimize=bool(self.settings.minimize))

    @property
    def sample(self) -> Sample:
        """What learners see: every episode, or of long logs a subsample."""
        return self._sample_of(self.source.subsample)

    @cached_property
    def roles(self) -> Roles:
        settings = self.settings
        one = self.behavior and not isinstance(self.behavior, Mapping)
        behavior = LOGGED_BEHAVIOR if one else settings.behavior
        learners = {name: getattr(settings, name) for name in ("q", "ratio", "censoring")}
        return Roles(self.sample, {**learners, "behavior": behavior})

    @property
    def weights(self) -> Array | None:
        """(n,) the whole logs' sampling weights, of mean 1, or None where all are alike."""
        mean = self.census.mean_weight
        return np.asarray(self.source.episodes.weights) / mean if mean else None

    def for_like_targets(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, once for the policies that are asked at the same observations."""
        finals = used_finals(self.source.episodes, self.policy, self.estimand.horizon)
        asked = finals.tobytes(), view_of(self.policy), self._clocks and self._clocks.key
        return (self.shared or self._memo).get((key, asked), make)

    def sweep(self, function: Callable[[Sample], T]) -> Iterable[T]:
        """`function` of each block's sample."""
        if self.source.local:
            return [function(self._sample_of(self.source.logs))]
        sampler, staying = self._sampler, self.staying
        return self.source.map(lambda block: quietly(function, _under(staying, sampler(block))))

    def afresh(self) -> Problem:
        """A copy that holds its own samples, which go when it does."""
        return replace(self, _memo=Memo())

    def whole(self, why: str) -> Problem:
        """With every episode in `sample`, for the component `why`, which cannot stream."""
        source = self.source.whole(why)
        if source is self.source:
            return self
        return self._memo.get((source, self.staying), lambda: replace(self, source=source))

    @cached_property
    def features(self) -> ActionFeatures | None:
        given, known = self.settings.action_features, self.source.episodes.known_actions
        if given is None or isinstance(given, ActionFeatures):
            return given
        return as_action_features(
            given, known, (self.settings.columns or {}).get("action", "action")
        )

    @cached_property
    def _clocks(self) -> Clocks | None:
        finite = 1 < self.census.horizon < math.inf
        return Clocks.of(*as_seen(self.source.subsample, self.policy)) if finite else None

    @cached_property
    def _sampler(self) -> Callable[..., Sample]:
        """All that a worker needs to turn a block into its sample."""
        shown, seed = self.source.episodes.known_actions, self.settings.seed
        policies = self.policy, self.behavior
        return partial(
            sample_of,
            self.census,
            *policies,
            shown,
            seed,
            clocks=self._clocks,
            features=self.features,
        )

    def _sample_of(self, logs: Trajectories) -> Sample:
        shared = self.shared and self.shared.get(logs, Memo)
        sample = self._memo.get(logs, lambda: self._sampler(logs, shared))
        return self._memo.get((logs, self.staying), lambda: _under(self.staying, sample))


def _under(staying: Callable[[Sample], Staying] | None, sample: Sample) -> Sample:
    return sample if staying is None else sample.with_staying(staying(sample))


def _policy(given: Any, source: LogSource) -> AnyPolicy | None:
    labels, discrete = source.episodes.known_actions, source.episodes.discrete
    if isinstance(given, Recipe):
        given = given.make(labels, not discrete)
    if given is None:
        return None
    policy = as_policy(given, labels, continuous=not discrete)
    if isinstance(policy, ContinuousPolicy) == discrete and not isinstance(policy, LoggingPolicy):
        own, logged = ("continuous", "discrete") if discrete else ("discrete", "continuous")
        raise InputError(
            f"policy {policy.name} has {own} actions, but the logged actions are {logged}. "
            + MISMATCH[logged]
        )
    if isinstance(policy, Uniform) and source.episodes.masked:
        return replace(with_mask(policy), name=policy.name)
    if isinstance(policy, Uniform) and source.episodes.slot_items:
        return UniformSlots.of(policy, source.episodes.slot_items)
    return _labelled(policy, labels, source) if type(policy) is Policy else policy


def _labelled(policy: Policy, labels: Array | None, source: LogSource) -> Policy:
    """Logged integers pass for column numbers. Where some are skipped, choices need the labels."""
    if labels is None or policy.action_labels is not None or labels.dtype.kind not in "iub":
        return policy
    skips = labels.ndim == 1 and not np.array_equal(labels, np.arange(len(labels)))
    chooses = skips and gives_labels(policy, source.subsample)
    return replace(policy, action_labels=labels) if chooses else policy
