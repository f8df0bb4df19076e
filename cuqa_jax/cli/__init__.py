"""Flags and printing for the cuqa command."""
