"""What a component says of itself, for `opereg.testing` to hold it to."""

from dataclasses import dataclass

from opereg.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Claims:
    """An estimator's or learner's optional attribute `claims`. Only the checks read it.

    Attributes:
        exact: on logs without sampling noise, an estimator with the right nuisances gives the
            true value, and a learner the true nuisance. By default only estimators claim that.
        robust_to: an estimator stays exact with a wrong "q", or with a wrong "ratio" (action
            ratios included), while the other is right. Both make it doubly robust.
        tolerance: the greatest error that counts as exact, where rewards are about 1.
        any_order: reordering the episodes changes nothing. False for a fit that draws rows.
        cross_fitted: no held-out outcome reaches a learner's model.
    """

    exact: bool | None = None
    robust_to: tuple[str, ...] = ()
    tolerance: float = 1e-8
    any_order: bool = True
    cross_fitted: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.robust_to, tuple) and set(self.robust_to) <= {"q", "ratio"}):
            raise InputError(f"robust_to is {self.robust_to!r}. Give a tuple of 'q' and 'ratio'.")
