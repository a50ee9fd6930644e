"""A part's text, in blocks of whole lines, whatever its encoding and its line ends."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper

from recolab.errors import InputError
from recolab.ingest.formats.parts import Part

ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252", "latin_1": "Latin-1"}
BLOCK_CHARACTERS = 2**23


@dataclass(frozen=True)
class Text:
    part: Part
    codec: str
    encoding: str  # its name in a note

    @classmethod
    def of(cls, part: Part, encoding: str | None) -> "Text":
        """Find the part's encoding, or check the one that was given."""
        if (codec := _codec(part, encoding)) is None:
            raise InputError(
                f"{part.name} is not {encoding or 'a table of'} text. Save it as CSV (UTF-8), "
                "Parquet, JSON lines or Excel, under that format's usual suffix."
            )
        text = cls(part, codec, encoding or ENCODINGS.get(codec, "UTF-8"))
        if all(block.isspace() for block in text.blocks()):
            raise InputError(f"{part.name} is empty. Export it again.")
        return text

    def blocks(self) -> Iterator[bytes]:
        """Yield the text in UTF-8 with Unix line ends, and without a byte-order mark."""
        mark = "\ufeff"
        with TextIOWrapper(self.part.open(), self.codec) as stream:
            while block := (stream.read(BLOCK_CHARACTERS) + stream.readline()).removeprefix(mark):
                yield block.encode()
                mark = ""

    def whole(self) -> str:
        return b"".join(self.blocks()).decode()


def _codec(part: Part, encoding: str | None) -> str | None:
    # Text is seldom valid UTF-8 by accident, though its € may score better as Windows-1252's â‚¬.
    if encoding in (None, "utf-8") and _is_text_in(part, "utf_8"):
        return "utf_8"
    from charset_normalizer import from_bytes  # imported late, as most files need no guess

    offered = [encoding] if encoding else [name for name in ENCODINGS if name != "utf_8"]
    if len(fitting := [name for name in offered if _is_text_in(part, name)]) < 2:
        return next(iter(fitting), None)
    telling = next(block for block in part.blocks() if not block.isascii())
    best = from_bytes(telling, cp_isolation=fitting, threshold=1).best()
    return best.encoding if best else None


def _is_text_in(part: Part, codec: str) -> bool:
    decoder = codecs.getincrementaldecoder(codec)()
    try:
        has_null = any("\0" in decoder.decode(block) for block in part.blocks())
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return not has_null
