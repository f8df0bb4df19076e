"""Immutable phases on disk, and the history that orders them."""
