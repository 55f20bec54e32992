"""The ZIP archive of an EPUB or a DOCX. Its members are read in memory, and no name becomes a path."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from speech.errors import InputError

MAX_UNPACKED_BYTES = 2**30
MAX_MEMBER_BYTES = 64 * 2**20  # of one that is read
MAX_ELEMENTS = 1_500_000  # of one member, at about 100 bytes of memory each


class Archive:
    def __init__(self, file: zipfile.ZipFile, name: str) -> None:
        self.name = name
        self._file = file
        self._members = {member.filename.casefold(): member for member in file.infolist()}
        if sum(member.file_size for member in file.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name!r} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["Archive"]:
        """Any fault of the archive or of its XML, here or in the block, becomes an `InputError`."""
        try:
            with zipfile.ZipFile(path) as file:
                yield cls(file, path.name)
        except InputError:
            raise
        except DefusedXmlException as error:
            raise InputError(f"{path.name!r} declares XML entities, which are not read.") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            ParseError,
            EOFError,
            OSError,
            ValueError,
            LookupError,
            RuntimeError,
        ) as error:
            raise InputError(f"{path.name!r} is damaged or cut off. Get a new copy.") from error

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._members

    def read(self, name: str) -> bytes:
        if (member := self._members.get(name.casefold())) is None:
            raise InputError(f"{self.name!r} is damaged: its part {name[:80]!r} is missing.")
        if member.flag_bits & 1:
            raise InputError(f"{self.name!r} is encrypted. Use a copy without a password.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack unbounded
            raise InputError(f"{self.name!r} is damaged: it is packed in a way that its format forbids.")
        if member.file_size > MAX_MEMBER_BYTES:
            raise InputError(
                f"A part of {self.name!r} unpacks to more than the limit of {MAX_MEMBER_BYTES >> 20} MiB."
            )
        with self._file.open(member) as file:
            return file.read(member.file_size + 1)

    def xml(self, name: str, data: bytes | None = None) -> Element:
        """The member, or `data` in its place, with the namespaces taken off tags and attributes."""
        data = data or self.read(name)
        if data.count(b"<") - data.count(b"</") > MAX_ELEMENTS:
            raise InputError(
                f"{self.name!r} has more than the limit of {MAX_ELEMENTS:,} XML elements in a part."
            )
        root: Element = ElementTree.fromstring(data)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        return root


def resolve(base: str, href: str) -> tuple[str, str]:
    """The member and the fragment that a link in the member `base` points to."""
    target, _, fragment = href.partition("#")
    member = posixpath.join(posixpath.dirname(base), unquote(target)) if target else base
    return posixpath.normpath(member).lstrip("/"), unquote(fragment)
