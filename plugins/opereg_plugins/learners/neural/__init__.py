"""The learner for images and wide observations."""
