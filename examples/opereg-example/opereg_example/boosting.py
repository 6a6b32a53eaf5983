from dataclasses import dataclass

import lightgbm


@dataclass(frozen=True)
class LightGBM:
    """Gradient-boosted trees. Options: the number of `trees`, and the `leaves` of each."""

    trees: int = 50
    leaves: int = 8

    def __post_init__(self):
        if self.trees < 1 or self.leaves < 2:
            raise ValueError("give 1 or more trees, of 2 or more leaves.")

    def regression(self, inputs, targets, seed):
        settings = {"num_leaves": self.leaves, "seed": seed, "num_threads": 1, "verbosity": -1}
        return lightgbm.train(settings, lightgbm.Dataset(inputs, targets), self.trees).predict
