"""Making users' text safe to print in a terminal."""


def printable(text: str) -> str:
    """Replace control characters, with which a title or a header could command the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
