"""A fitted model of the process, and the target's rollouts in it."""
