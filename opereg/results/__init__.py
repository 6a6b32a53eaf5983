"""From estimates to a report: merging, intervals and verdicts."""
