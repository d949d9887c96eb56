"""CSV cells that a spreadsheet shows as text instead of running as formulas."""


def path_cell(path: str) -> str:
    """`./` defuses the name and leaves it a path to the same file."""
    return f"./{path}" if _could_run(path) else path


def text_cell(text: str) -> str:
    return f"'{text}" if _could_run(text) else text


def _could_run(text: str) -> bool:
    return text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
