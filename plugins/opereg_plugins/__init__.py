"""opereg's own estimators, learners, environments and analyses, registered as a plugin's are."""

from opereg_plugins.analyses import opereg_analyses
from opereg_plugins.environments import opereg_environments
from opereg_plugins.estimators import opereg_estimators
from opereg_plugins.learners import opereg_learners

__all__ = ["opereg_analyses", "opereg_environments", "opereg_estimators", "opereg_learners"]
