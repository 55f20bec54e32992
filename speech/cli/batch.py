"""Which files a command is to work on, and where the result of each goes."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from speech.audio.decode import AudioFile
from speech.errors import InputError

# In a folder, such a file counts even if it cannot be opened, so that its damage is reported.
MEDIA_SUFFIXES = frozenset(
    "3gp aac aif aiff amr avi caf flac m4a m4b mka mkv mov mp3 mp4 mpg oga ogg opus wav webm wma wmv".split()  # noqa: SIM905
)


def outputs(inputs: Sequence[Path], folder: Path, format: str) -> dict[Path, Path]:
    """By input file, its `NAME.FORMAT` in `folder`. The subfolders of an input folder are kept.

    Files that would share a result keep their suffix in its name, and then the folders that tell them apart.
    """
    names: dict[Path, Path] = {}
    for given in map(_absolute, inputs):
        for file in _media_in(given) if given.is_dir() else [given]:
            names.setdefault(file, file.relative_to(given if given.is_dir() else given.parent))
    if not names:
        raise InputError(f"There is no audio or video file in {', '.join(map(str, inputs))}.")
    stems = {file: name.with_suffix("") for file, name in names.items()}
    for file in _clashing(stems):
        stems[file] = names[file]
    if clashing := _clashing(stems):
        levels = zip(*(file.parent.parts for file in clashing), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        stems |= {file: Path(*file.parts[max(shared, 1) :]) for file in clashing}
    for number, file in enumerate(_clashing(stems), 1):  # they differ only in case
        stems[file] = stems[file].with_name(f"{stems[file].name}.{number}")
    return {file: folder / f"{stem}.{format}" for file, stem in stems.items()}


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  `resolve` would name a link after its target


def _media_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else _media_in(path)
        elif path.suffix[1:].lower() in MEDIA_SUFFIXES or _has_sound(path):
            yield path


def _has_sound(path: Path) -> bool:
    try:
        AudioFile(path)
    except InputError:
        return False
    return True


def _clashing(stems: dict[Path, Path]) -> list[Path]:
    """Case does not count, as on macOS and Windows."""
    counts = Counter(str(stem).casefold() for stem in stems.values())
    return [file for file, stem in stems.items() if counts[str(stem).casefold()] > 1]
