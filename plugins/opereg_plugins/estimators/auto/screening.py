"""The tests that need no nuisance, as a part of `auto`, so that its selection reads them too."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opereg import Estimate, Nuisances, Sample
from opereg.plugin import Finding, Tags
from opereg_plugins.estimators.auto.history import SIGNIFICANT, run_history_tests
from opereg_plugins.estimators.auto.overfit import overfit_z
from opereg_plugins.learners.observations.inputs import Inputs

HIDDEN_STATE = Finding(
    "hidden-state",
    "caution",
    "An episode's past predicts its errors, so the observation may hide part of the state, and the "
    "estimators that do without it are too noisy to check this one. Log more of the state.",
)
WIDER_LOGGER = Finding(
    "wider-logger", "caution", "The logging policy acted on more than the observation."
)
CONFOUNDED = Finding(
    "confounded",
    "caution",
    "The logging policy acted on something outside the observation that bears on the outcome.",
)
OVERFIT = Finding(
    "fitted-to-logs",
    "unreliable",
    "The policy follows the noise in these very rewards, so it was fitted to the logs that judge "
    "it, and they set no bound on its value. Fit it on one part of logs.split, and evaluate it on "
    "the other.",
)


@dataclass(frozen=True)
class Screening:
    """Its estimate holds nothing but the findings and their z's."""

    findings: tuple[Finding, ...]
    diagnostics: tuple[tuple[str, float], ...]

    tags = Tags(streams=True, sample_weights=True)

    @classmethod
    def of(cls, sample: Sample, inputs: Inputs) -> Screening:
        def screen() -> Screening:
            tests = run_history_tests(sample, inputs)
            found = zip((*tests, overfit_z(sample)), _FINDINGS, strict=True)
            named = {"z of hidden state": tests.hidden_state, "z of confounding": tests.confounding}
            return cls(
                tuple(finding for z, finding in found if z > SIGNIFICANT),
                tuple((name, z) for name, z in named.items() if z),
            )

        return sample.remember(("screening", inputs), screen)

    def needs(self, sample: Sample) -> tuple[str, ...]:
        return ()

    def estimate(self, sample: Sample, nuisances: Nuisances) -> Estimate:
        influence = np.zeros(sample.n_episodes)
        return Estimate(0.0, influence, findings=self.findings, diagnostics=self.diagnostics)


_FINDINGS = HIDDEN_STATE, WIDER_LOGGER, CONFOUNDED, OVERFIT
