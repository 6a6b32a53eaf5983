"""From scores to intervals and verdicts."""
