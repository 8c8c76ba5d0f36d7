"""The training loop, and how it is watched and stopped."""
