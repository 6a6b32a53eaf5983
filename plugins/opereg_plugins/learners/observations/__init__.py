"""From logged observations to what a learner reads: numbered states, or standardised numbers."""
