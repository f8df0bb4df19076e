"""Decides which taught fact, if any, a question asks for."""
