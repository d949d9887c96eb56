"""The errors that users see as one message, without a traceback."""

import errno


class InputError(ValueError):
    """Bad input or usage. The message gives the file, the cause and the fix."""


class WorkError(RuntimeError):
    """Work on good input failed, and trying again unchanged would fail again."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explain(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if is_disk_full(error):
        return f"{where}the disk is full. Free some room, then run the same command again."
    return f"{where}{error.strerror or error}."


def listed(faults: list[str], most: int = 20) -> str:
    """Indented lines, to end a message with."""
    more = [f"and {len(faults) - most:,} more"] if len(faults) > most else []
    return "".join(f"\n  {line}" for line in (*faults[:most], *more))
