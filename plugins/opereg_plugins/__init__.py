"""opereg's own estimators, learners and environments, registered as any plugin's would be."""

from opereg_plugins.environments import opereg_environments
from opereg_plugins.estimators import opereg_estimators
from opereg_plugins.learners import opereg_learners

__all__ = ["opereg_environments", "opereg_estimators", "opereg_learners"]
