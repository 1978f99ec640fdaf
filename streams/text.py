"""Tells the encoding of a user's text file."""

_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def encoding_of(sample: bytes) -> str:
    """Which of the encodings that editors and spreadsheets save in suits a file's `sample`."""
    import chardet

    return (
        chardet.detect(sample, max_bytes=1 << 30, include_encodings=_USUAL)["encoding"] or "utf-8"
    )
