from dataclasses import dataclass

from opereg import Claims, Weights
from opereg.plugin import Tags
from opereg.score import chained, score


@dataclass(frozen=True)
class BlendedDRL:
    """The doubly robust score with W_t = share mu_t + (1 - share) nu_t: drl at 1, and dr at 0."""

    share: float = 0.5

    tags = Tags(markov=True, propensities=True, streams=True)
    claims = Claims(robust_to=("q", "ratio"))

    def needs(self, sample):
        sample.census.require_whole_episodes()
        return ["q", "ratio", "behavior"]

    def estimate(self, sample, nuisances):
        mu, nu = nuisances["ratio"], chained(sample, nuisances.log_cumulative_ratio)
        action = self.share * mu.action + (1 - self.share) * nu.action
        state = self.share * mu.state + (1 - self.share) * nu.state
        return score(sample, Weights(action, state), nuisances["q"])
