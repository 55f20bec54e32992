"""Finds the passages that answer a question: by the meaning of their sentences, and by rare words."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speech.events import Notice, Passage
from speech.models.embedding.network import MODEL, WIDTH, Embedder, Vectors, normalized
from speech.notes.passages import Note, Section, sections
from speech.paths import atomic_path
from speech.runtime.context import Context
from speech.text.keywords import keywords

# A score is a cosine, plus this much for having all of the question's keywords, which finds names and codes.
KEYWORD_WEIGHT = 0.1
# Part of the mean of the best cosines is taken off: a question that is near to many sentences only shares
# their topic. Short notes are filled up with the cosine of an unrelated sentence.
BACKGROUND_WEIGHT, BACKGROUND_SENTENCES, UNRELATED = 0.5, 30, 0.1
ANSWERS = 0.3  # the least score of a sentence that answers. Chosen on benchmarks/faqs/tuning.toml
HEADING_WEIGHT, QUESTION_WEIGHT = 0.5, 1.0  # of a heading's vector, added to that of a sentence under it
MAX_MATCHES = 4
CACHED_NOTES = 32  # whose vectors stay on disk


@dataclass(frozen=True)
class Match:
    section: Section
    scores: NDArray[np.float32]  # of its sentences

    @property
    def score(self) -> float:
        return float(self.scores.max())

    @property
    def answers(self) -> bool:
        return self.score >= ANSWERS


@asynccontextmanager
async def open_notes(
    context: Context, notes: Sequence[Note], cache: Path | None = None
) -> AsyncIterator[NotesIndex]:
    """Emits `Progress` for long notes. Their vectors are kept in the folder `cache`."""
    async with context.borrow(MODEL, Embedder) as embedder:
        found: list[Section] = []
        sentences, headings = [np.zeros((0, WIDTH), np.float32)], [np.zeros((0, WIDTH), np.float32)]
        for note in notes:
            if note.notice:
                await context.emit(Notice(note.notice, "encoding", warning=False))
            found += (own := await context.work(list, sections(note)))
            texts = [text for section in own for text in section.sentences]
            above = [section.heading for section in own for _ in section.sentences]
            rows = {text: row for row, text in enumerate(dict.fromkeys(texts + above))}
            vectors = await _vectors(context, embedder, list(rows), cache, f"Reading {note.name}")
            sentences.append(vectors[[rows[text] for text in texts]])
            headings.append(vectors[[rows[text] for text in above]])
        yield await context.work(NotesIndex, embedder, found, np.vstack(sentences), np.vstack(headings))


class NotesIndex:
    def __init__(
        self, embedder: Embedder, found: list[Section], sentences: Vectors, headings: Vectors
    ) -> None:
        self._embedder, self._sections, self._sentences = embedder, found, sentences
        self._starts = [0, *accumulate(len(section.sentences) for section in found)]
        weights = [_heading_weight(section) for section in found for _ in section.sentences]
        self._headed = normalized(sentences + np.array(weights)[:, None] * headings)
        self._rows: defaultdict[str, list[int]] = defaultdict(list)  # of the sentences with each keyword
        for section, start in zip(found, self._starts, strict=False):
            above = keywords(section.heading)
            for row, sentence in enumerate(section.sentences, start):
                for keyword in above | keywords(sentence):
                    self._rows[keyword].append(row)

    async def search(self, context: Context, words: str) -> list[Passage]:
        """The passages that answer, best first."""
        return [match.section.passage for match in await self.nearest(context, words) if match.answers]

    async def nearest(self, context: Context, words: str) -> list[Match]:
        """The best few, whether they answer or not."""
        if not self._sections:
            return []
        (vector,) = await self._embedder.embed(context, [words])
        return await context.work(self._nearest, vector, keywords(words))

    def _nearest(self, vector: Vectors, asked: set[str]) -> list[Match]:
        # Not a BLAS product, whose threads would spin beside the other models'.
        scores = np.maximum(*(np.einsum("nd,d->n", rows, vector) for rows in (self._sentences, self._headed)))
        nearest = np.sort(np.pad(scores, (0, BACKGROUND_SENTENCES), constant_values=UNRELATED))
        scores -= BACKGROUND_WEIGHT * nearest[-BACKGROUND_SENTENCES:].mean()
        rarity = {word: math.log1p(len(scores) / max(len(self._rows.get(word, ())), 1)) for word in asked}
        for word, weight in rarity.items():
            scores[self._rows.get(word, [])] += KEYWORD_WEIGHT * weight / sum(rarity.values())
        best = np.argsort(-np.maximum.reduceat(scores, self._starts[:-1]), kind="stable")[:MAX_MATCHES]
        return [Match(self._sections[n], scores[self._starts[n] : self._starts[n + 1]]) for n in best]


def _heading_weight(section: Section) -> float:
    return QUESTION_WEIGHT if section.is_answer else HEADING_WEIGHT if section.heading else 0


async def _vectors(
    context: Context, embedder: Embedder, texts: list[str], cache: Path | None, task: str
) -> Vectors:
    digest = hashlib.sha256("\n".join([MODEL, *texts]).encode(errors="replace")).hexdigest()[:32]
    file = cache and cache / f"{digest}.npz"
    vectors = await context.io(_load, file) if file else None
    if vectors is None:
        vectors = (await embedder.embed(context, texts, task)).astype(np.float16)
        if file:
            await context.io(_save, file, vectors)
    return vectors.astype(np.float32)


def _load(file: Path) -> NDArray[np.float16] | None:
    """An archive has a checksum, so damage is noticed."""
    with suppress(Exception), np.load(file) as archive:  # numpy and zipfile share no narrower base
        file.touch()
        return archive["vectors"]
    return None


def _save(file: Path, vectors: NDArray[np.float16]) -> None:
    with suppress(OSError):  # they can be computed again
        with atomic_path(file) as draft:
            np.savez(draft, vectors=vectors)
        for old in sorted(file.parent.glob("*.npz"), key=lambda path: path.stat().st_mtime)[:-CACHED_NOTES]:
            old.unlink()
