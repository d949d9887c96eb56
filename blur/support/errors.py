"""The errors that users see as one message, without a traceback."""


class InputError(ValueError):
    """Bad input or usage. The message gives the file, the cause and the fix."""


class WorkError(RuntimeError):
    """Work on good input failed, and trying again unchanged would fail again."""
