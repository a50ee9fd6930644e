"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """A title or a header must not be able to send the terminal a command."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
