"""Errors that a user can fix. The command line prints them without a traceback."""


class CuqaError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(CuqaError):
    """A file, question or setting cannot be used as given."""


class ModelError(CuqaError):
    """A base model cannot be loaded, or is not the one that a store was built on."""


class StoreError(CuqaError):
    """A store is missing, busy, damaged or newer than this release, or refuses an operation."""
