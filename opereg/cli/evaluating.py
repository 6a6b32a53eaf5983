"""The options that `evaluate` and `compare` share."""

from opereg.cli.analyses import analysis_options
from opereg.cli.decisions import decision_options
from opereg.cli.estimation import estimand_options, estimation_options
from opereg.cli.log_files import column_option
from opereg.cli.options import together
from opereg.cli.pages import page_option
from opereg.cli.policies import policy_options
from opereg.cli.workers import worker_options

evaluating_options = together(
    policy_options,
    estimand_options,
    estimation_options,
    analysis_options,
    decision_options,
    page_option,
    column_option,
    worker_options,
)
