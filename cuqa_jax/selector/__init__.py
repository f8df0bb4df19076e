"""Finds the stored fact that a question asks for, or decides that there is none."""
