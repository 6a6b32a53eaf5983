"""Which learner fills each role: the user's, the estimator's, or the default."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

from opereg.base.errors import InputError
from opereg.components import registry
from opereg.contracts.components import Consumer, Need
from opereg.contracts.tags import Tags
from opereg.data.densities import NO_PROPENSITIES, why_no_ratio
from opereg.data.sample import Sample
from opereg.io.policies import as_values

DEFAULT_LEARNER = "auto"
MODEL_LEARNERS = {
    "predict_proba": "classifier",
    "decision_function": "classifier",
    "predict": "sklearn",
}
GIVEN_LEARNER, CENSORING_LEARNER = "given", "drop-out"
LOGGED_BEHAVIOR, MIXED_BEHAVIOR = KNOWN_BEHAVIORS = "logged", "mixture"
"""The learners that estimate no propensity."""
UNWEIGHTED = (
    "does not say that it honours sampling weights, which these logs have. Choose another, or "
    "if it is yours and does, give it the tag sample_weights."
)


def is_learner(given: Any) -> bool:
    """Whether `given` is a learner or a model to be fitted, and not a known nuisance."""
    if isinstance(given, str):
        name = given.partition(":")[0].rpartition("/")[2]
        return any(entry.name == name for entry in registry.specs("learner"))
    return hasattr(given, "get_params") or _supplies_roles(given)


def plain(need: str | Need) -> str | Need:
    """The need without what does not change its fit."""
    if isinstance(need, str):
        return need
    return need.role if need.learner is None else Need(need.role, need.learner)


class Roles:
    """Settles each role's learner once, and refuses what cannot work before anything is fitted.

    A setting also covers the roles that end in its name: `q` covers `stationary_q`.
    """

    def __init__(self, sample: Sample, settings: Mapping[str, Any]) -> None:
        self._sample = sample
        self._settings = {
            name: _as_learner(_as_censoring(given) if name == "censoring" else given)
            for name, given in settings.items()
            if given is not None
        }
        self._chosen: dict[str | Need, tuple[str, Any]] = {}

    def needs_of(self, estimator: Consumer) -> list[str | Need]:
        """The estimator's needs that can be met and are to be predicted.

        Raises `InputError` if it cannot run.
        """
        if Tags.of(estimator).markov:
            self._sample.target.require_menu()
        needs = []
        for need in estimator.needs(self._sample):
            try:
                self._resolve(need)
                needs.append(need)
            except InputError:
                if not (isinstance(need, Need) and need.optional):
                    raise
        tags, remembers = Tags.of(estimator), self._sample.target.depends_on == "history"
        readers = ["the target policy"] if remembers and not tags.runs_target else []
        for need in needs:
            role, learner = self._resolve(need)
            if role != "behavior" and Tags.of(learner).history:
                readers.append(self.title(need))
        if readers and tags.markov:
            raise InputError(
                f"it assumes a Markov process, and {readers[0]} depends on the history. "
                "Use an estimator that does not, such as dr or wdr."
            )
        return [need for need in needs if not (isinstance(need, Need) and need.indirect)]

    def learner(self, need: str | Need) -> Any:
        """As the user named it, for reports."""
        learner = self._resolve(need)[1]
        return learner.model if is_regression(getattr(learner, "model", None)) else learner

    def key(self, need: str | Need) -> tuple[str, Hashable]:
        """Equal for needs that share a fit."""
        role, learner = self._resolve(need)
        try:
            hash(learner)
        except TypeError:  # a learner that holds arrays
            return role, id(learner)
        return role, learner

    def streams(self, need: str | Need) -> bool:
        role, learner = self._resolve(need)
        return Tags.of(learner).streams_in(role)

    def fitter(self, need: str | Need) -> Callable[..., Any]:
        role, learner = self._resolve(need)
        return getattr(learner, f"fit_{role}")

    def title(self, need: str | Need) -> str:
        name = registry.label("learner", self.learner(need))
        return f"the {self._resolve(need)[0]} learner {name}"

    def _resolve(self, need: str | Need) -> tuple[str, Any]:
        need = plain(need)
        if need not in self._chosen:
            role, own = (need.role, need.learner) if isinstance(need, Need) else (need, None)
            if role == "behavior" and (why := why_no_ratio(self._sample)):
                instead = ", or use an estimator that needs none, such as auto, drl or drl-pooled."
                if self._sample.target.depends_on == "history":
                    instead = ". A target that depends on the history always needs them."
                raise InputError(f"it weighs by action ratios, but {why}{instead}")
            learner = self._settings.get(role.rpartition("_")[2]) if own is None else own
            learner = _as_learner(DEFAULT_LEARNER if learner is None else learner)
            if hasattr(learner, "choose"):
                learner = learner.choose(role, self._sample)
            name = registry.label("learner", learner)
            if is_regression(learner):
                learner = _holding(learner, "predict").choose(role, self._sample)
            if not hasattr(learner, f"fit_{role}"):
                supplied = ", ".join(it[4:] for it in dir(learner) if it.startswith("fit_"))
                raise InputError(
                    f"learner {name} cannot fill the role {role}; it supplies {supplied}. "
                    "`opereg list learners` shows the others."
                )
            if role == "behavior" and name not in KNOWN_BEHAVIORS:
                self._sample.target.require_menu()
                if self._sample.target.features is not None:
                    raise InputError(f"{NO_PROPENSITIES}, and leave behavior unset.")
            relative = role == "behavior" and self._sample.target.relative
            if relative and not Tags.of(learner).relative:
                raise InputError(
                    f"learner {name} cannot give the ratios of a policy of the natural action. "
                    "Leave out behavior, or give a classifier."
                )
            if self._sample.census.weighted and not Tags.of(learner).sample_weights:
                raise InputError(f"learner {registry.label('learner', learner)} {UNWEIGHTED}")
            self._chosen[need] = role, learner
        return self._chosen[need]


def is_regression(learner: Any) -> bool:
    """Whether it is only a regression, which the learner of scikit-learn's models then holds."""
    return hasattr(learner, "regression") and not any(it.startswith("fit_") for it in dir(learner))


def _holding(model: Any, method: str) -> Any:
    return replace(registry.component("learner", MODEL_LEARNERS[method]), model=model)


def _supplies_roles(given: Any) -> bool:
    fits = any(name.startswith("fit_") or name == "regression" for name in dir(given))
    # scikit-learn's fit_transform and d3rlpy's fit_online are not roles.
    return (fits or hasattr(given, "choose")) and not hasattr(given, "fit") and not _is_array(given)


def _is_array(given: Any) -> bool:
    return hasattr(given, "__array__")


def _as_censoring(given: Any) -> Any:
    if isinstance(given, str | type) or _supplies_roles(given):
        return given
    return replace(registry.component("learner", CENSORING_LEARNER), model=given)


def _as_learner(given: Any) -> Any:
    """A learner from a name, a learner, a scikit-learn model, or a known nuisance."""
    if isinstance(given, str) or _supplies_roles(given):
        return registry.component("learner", given)
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class. Give an instance: {given.__name__}().")
    given = as_values(given) or given
    for method in MODEL_LEARNERS:
        if hasattr(given, method):
            return _holding(given, method)
    return replace(registry.component("learner", GIVEN_LEARNER), known=given)
