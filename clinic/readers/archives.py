"""ZIP archives, unpacked one member at a time and never onto the disk."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from clinic.readers import limits, signatures
from clinic.readers.contents import Refused

DAMAGED = "The ZIP archive is damaged or cut short. Make or copy it again."
_JUNK = {".ds_store", "thumbs.db", "desktop.ini", "dicomdir"}
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others unpack without a bound on memory


@dataclass(frozen=True)
class Member:
    name: str  # its path, after those of the archives round it; a label, not a place to write to
    data: bytes = b""
    refused: str = ""  # why this one could not be unpacked


@dataclass
class _Allowance:
    packed: int
    members: int = 0
    unpacked: int = 0

    def spend(self, members: list[zipfile.ZipInfo]) -> None:
        self.members += len(members)
        self.unpacked += sum(member.file_size for member in members)
        if self.members > limits.ZIP_MEMBERS:
            raise Refused(f"The archive holds more than the limit of {limits.ZIP_MEMBERS:,} files. Split it.")
        if self.unpacked > limits.ZIP_BYTES:
            raise Refused(
                f"The archive unpacks to more than the limit of {limits.ZIP_BYTES >> 30} GB. Split it."
            )
        limits.check_expansion(self.packed, self.unpacked)


def is_junk(name: str) -> bool:
    """Whether this is a disc's index, or something that operating systems and office programs leave."""
    path = PurePosixPath(name.replace("\\", "/").lower())
    return "__macosx" in path.parts or path.name in _JUNK or path.name.startswith(("._", "~$"))


def is_archive(source: bytes | Path) -> bool:
    """Whether this is a ZIP of files, whole or damaged. An xlsx or docx file is a ZIP, but no archive."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream:
        if not signatures.is_zip(start := stream.read(2048)):
            return False
        try:
            return not {"[Content_Types].xml", "mimetype"} & set(zipfile.ZipFile(stream).namelist())
        except Exception:
            return not any(part in start for part in (b"[Content_Types].xml", b"docProps/", b"xl/"))


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & 1:
        raise Refused("The file is protected by a password. Make the archive without one.")
    if member.compress_type not in _METHODS:
        raise Refused("The file is packed in an unusual way. Make the archive again with plain Deflate.")
    limits.check_size(member.file_size)
    try:
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)
    except Exception:
        raise Refused("The file is damaged inside the archive. Make or copy the archive again.") from None


def _members(stream: BinaryIO, prefix: str, depth: int, allowance: _Allowance) -> Iterator[Member]:
    if depth > limits.ZIP_DEPTH:
        raise Refused(f"Archives are nested more than the limit of {limits.ZIP_DEPTH} deep. Unpack this one.")
    try:
        archive = zipfile.ZipFile(stream)
    except Exception:
        raise Refused(DAMAGED) from None
    files = [
        member
        for member in archive.infolist()
        if member.filename and not member.is_dir() and not is_junk(member.filename)
    ]
    if not files:
        raise Refused("The ZIP archive is empty.")
    allowance.spend(files)
    for member in files:
        name = prefix + member.filename
        try:
            data = _unpack(archive, member)
            if is_archive(data):
                yield from _members(io.BytesIO(data), f"{name}/", depth + 1, allowance)
            else:
                yield Member(name, data)
        except Refused as why:
            yield Member(name, refused=str(why))


def expand(source: bytes | Path | BinaryIO) -> Iterator[Member]:
    """Every file in the archive and in archives within it.

    Raises `Refused`, before the first member, if the archive is damaged or past a limit. A member that cannot
    be unpacked, an inner archive included, comes with its reason instead.
    """
    if isinstance(source, Path):
        with source.open("rb") as stream:
            yield from expand(stream)
        return
    opened = io.BytesIO(source) if isinstance(source, bytes) else source
    yield from _members(opened, "", 1, _Allowance(opened.seek(0, io.SEEK_END)))
