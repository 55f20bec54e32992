"""Cuts an answer into the clauses that are spoken one by one."""

import math
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

ENOUGH_WORDS = 70  # a spoken answer ends with the sentence that passes this
# The first clause is short, since the user is waiting. Each later one is made while the one before plays.
CLAUSE_WORDS = ((2, 4), (4, 8), (6, 14))  # from which to cut at a comma, and before a joining word
MAX_CLAUSE_WORDS = 30

_SENTENCE_END = re.compile(r"""[.!?…]["')*]*(?=\s)|[。！？]|(?<=\S)(?=[ ]*\n)""")
_NO_END = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|vs|[A-Za-z])|^\s*\d+)\.$")
_COMMA = re.compile(r"[,;:](?=\s)|[，；]")
_JOINING_WORD = re.compile(
    r" (?:and|but|or|so|because|that|which|who|when|where|while|if|with|for|from|to|in|on|at|by|as) "
)
# A clause may hold only one of a pair of marks, so they are removed one by one.
_MARKDOWN = re.compile(
    r"^(?:(?:#{1,6}|[-*+•>]) +)+|^[-*_|: ]{3,}$|^```\w*|`|~~|^\| *| *\|(?= |$)"  # blocks, code and tables
    r"|\*+(?=[^\s\d*])|(?<=[^\s\d*])\*+|\*{2,}|(?<!\w)_+(?=\w)|(?<=[^\s_])_+(?!\w)"  # emphasis
    r"|!?\[(?![^\]]*\](?!\())|\]\([^)\s]*\)"  # links
)


def without_markdown(clause: str) -> str:
    return _MARKDOWN.sub("", clause).strip()


def first_cut(text: str, limits: tuple[int, int]) -> int | None:
    """Where the first clause of `text` ends, if that is known yet."""

    def words(end: int) -> int:
        return len(text[:end].split())

    cuts = [match.end() for match in _SENTENCE_END.finditer(text) if not _NO_END.search(text[: match.end()])]
    cuts += [match.end() for match in _COMMA.finditer(text) if words(match.end()) >= limits[0]]
    cuts += [match.start() for match in _JOINING_WORD.finditer(text) if words(match.start()) >= limits[1]]
    if not cuts and words(len(text)) > MAX_CLAUSE_WORDS:
        return len(text.rsplit(maxsplit=1)[0])
    return min(cuts, default=None)


async def clauses(
    deltas: AsyncIterator[str], enough_words: float = ENOUGH_WORDS, max_words: float = math.inf
) -> AsyncGenerator[str]:
    """Cut a reply as it arrives, so that speech starts early."""
    words = 0
    async with aclosing(_cut(deltas)) as found:
        async for clause in found:
            if words + len(clause.split()) >= max_words:
                yield " ".join(clause.split()[: int(max_words) - words])
                return
            yield clause
            words += len(clause.split())
            if words >= enough_words and clause.endswith((".", "!", "?")):
                return


async def _cut(deltas: AsyncIterator[str]) -> AsyncGenerator[str]:
    text, number = "", 0
    async for delta in deltas:
        text += delta
        while cut := first_cut(text, CLAUSE_WORDS[number]):
            yield text[:cut].strip()
            text, number = text[cut:], min(number + 1, len(CLAUSE_WORDS) - 1)
    if text.strip():
        yield text.strip()
