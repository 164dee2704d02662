"""The encoding of a text file that does not name its own."""

from charset_normalizer import from_bytes

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits


def encoding_of(data: bytes) -> str | None:
    """The name of the codec that reads these bytes, or None if they are not text."""
    fitting = from_bytes(data, cp_isolation=ENCODINGS, threshold=10, steps=2)
    text = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if text is None:
        return None
    return "utf_8_sig" if text.bom and text.encoding == "utf_8" else text.encoding
