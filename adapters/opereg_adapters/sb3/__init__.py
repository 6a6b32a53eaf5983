"""Stable-Baselines3's replay buffers and models."""
