"""Minutes without a chat model: the speakers' own sentences, chosen by English cue phrases and by topic."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from speech.library.documents.minutes import Item, ItemKind
from speech.minutes import cues
from speech.minutes.sentences import Sentence, item
from speech.text.keywords import keywords

# A sentence's score is that of its cues, plus up to 1 for being about the meeting's topics.
EXPLICIT, LIKELY = 3.0, 1.0  # cues such as "we decided", and such as "we'll"
SUPPORT = 1.0  # for a colleague's agreement, a deadline, or a place in the closing recap
ENOUGH = 2.2
RECAP_SHARE = 0.12  # of a meeting, at its end
SENTENCES_PER_ITEM = 50  # of each kind, beyond the first few. Explicit ones are always kept
FIRST_FEW = 5
RAMBLING_WORDS = 30
MAX_SUMMARY = 8
MIN_SUMMARY_KEYWORDS = 5


def extract(sentences: Sequence[Sentence]) -> list[Item]:
    weights = _topic_weights(sentences)
    topical = [_topicality(sentence, weights) for sentence in sentences]
    highest = max(topical, default=0) or 1
    candidates = [
        (score + topical[index] / highest, index, kind, owner)
        for index in range(len(sentences))
        for kind, score, owner in _readings(sentences, index)
    ]
    chosen: dict[int, tuple[ItemKind, str | None]] = {}
    of_kind: dict[ItemKind, list[Sentence]] = {"decision": [], "action": [], "question": []}
    for score, index, kind, owner in sorted(candidates, key=lambda candidate: -candidate[0]):
        room = (
            score >= EXPLICIT + SUPPORT / 2
            or len(of_kind[kind]) < FIRST_FEW + len(sentences) / SENTENCES_PER_ITEM
        )
        if score >= ENOUGH and room and index not in chosen and not _repeats(sentences[index], of_kind[kind]):
            chosen[index] = kind, owner
            of_kind[kind].append(sentences[index])
    picks: list[tuple[int, tuple[ItemKind, str | None]]] = [
        (index, ("summary", None)) for index in _summary(sentences, weights, set(chosen))
    ]
    items = []
    for index, (kind, owner) in [*picks, *sorted(chosen.items())]:
        # "We have not decided yet" says nothing without the question before it.
        replies = kind == "question" and index and sentences[index - 1].asks and not sentences[index].asks
        quoted = sentences[index - 1 if replies and index - 1 not in chosen else index : index + 1]
        items.append(item(kind, _capitalised(" ".join(each.fluent for each in quoted)), quoted, owner))
    return items


def cross_checked(written: Sequence[Item], sentences: Sequence[Sentence]) -> list[Item]:
    """For a model that quotes well but mislabels: SmolLM2 1.7B makes a decision of "thank you".

    Its item stays only if a cue in the quote marks it as that kind. What it has missed is added.
    """
    cued = [
        (kind, sentence.text)
        for index, sentence in enumerate(sentences)
        for kind, score, _ in _readings(sentences, index)
        if score >= LIKELY
    ]

    def holds(found: Item) -> bool:
        if found.kind == "summary":
            return len(keywords(found.text)) >= MIN_SUMMARY_KEYWORDS and "?" not in found.text
        return any(kind == found.kind and text in found.quote for kind, text in cued)

    kept = [*filter(holds, written)]
    quotes = "\n".join(found.quote for found in kept if found.kind != "summary")
    summarised = any(found.kind == "summary" for found in kept)
    missed = (
        own
        for own in extract(sentences)
        if (not summarised if own.kind == "summary" else own.quote not in quotes)
    )
    return [*kept, *missed]


def _readings(sentences: Sequence[Sentence], index: int) -> Iterator[tuple[ItemKind, float, str | None]]:
    """What the sentence may be, how surely, and whose task."""
    sentence, reply = sentences[index], _reply(sentences, index)
    text, answer = sentence.fluent.replace("’", "'"), reply.fluent.replace("’", "'") if reply else ""
    if len(sentence.keywords) < 2 or cues.RUNS_THE_MEETING.search(text):
        return
    asks, hedges, agreed = sentence.asks, cues.HEDGE.search(text), bool(cues.AGREEMENT.search(answer))
    if cues.UNDECIDED.search(text):
        yield "question", EXPLICIT + SUPPORT, None
    elif (asks and cues.NO_ANSWER.search(answer)) or (
        cues.UNSURE.search(text) and len(text.split()) < RAMBLING_WORDS
    ):
        yield "question", EXPLICIT if asks else LIKELY + SUPPORT * 0.8, None
    elif asks and not answer and index + 3 > len(sentences):
        yield "question", LIKELY + SUPPORT * 0.8, None
    if not (decided := cues.DECIDED.search(text)) and cues.REFUSAL.search(answer):
        return
    recap = index >= (1 - RECAP_SHARE) * len(sentences)
    if decided and not asks and not (hedges and hedges.start() < decided.start()):
        yield "decision", EXPLICIT + SUPPORT / 2, None
    elif cues.INTENDED.search(text) and not asks:
        yield "decision", LIKELY + SUPPORT * (agreed + recap - bool(hedges)), None
    task = LIKELY + SUPPORT * (1.5 * bool(cues.TASK.search(text)) + 1.5 * bool(cues.DEADLINE.search(text)))
    if cues.PROMISE.search(text) and not asks:
        yield "action", task - SUPPORT * bool(hedges), sentence.speaker
    elif (named := cues.ASSIGNMENT.search(text)) and not asks and _is_person(named[1], text):
        yield "action", task - SUPPORT * bool(hedges), named[1]
    elif cues.REQUEST.search(text):
        names = (name for found in cues.VOCATIVE.findall(text) for name in found if _is_name(name))
        yield "action", task + SUPPORT * agreed, next(names, reply.speaker if reply and agreed else None)


def _is_name(word: str) -> bool:
    return bool(keywords(word)) and not (cues.AGREEMENT.search(word) or word in ("Now", "Thanks", "Sorry"))


def _is_person(name: str, text: str) -> bool:
    """A sentence's first word has a capital anyway, as in "Prices will rise"."""
    return _is_name(name) and (not text.startswith(name) or bool(cues.TASK.search(text)))


def _reply(sentences: Sequence[Sentence], index: int) -> Sentence | None:
    """The first words of another speaker that follow closely. Without speakers, the next sentence."""
    speaker = sentences[index].speaker
    return next(
        (other for other in sentences[index + 1 : index + 3] if not speaker or other.speaker != speaker), None
    )


def _topic_weights(sentences: Sequence[Sentence]) -> dict[str, float]:
    """A word counts for more the more often it comes up. Short ones are mostly broken off."""
    counts = Counter(word for sentence in sentences for word in sentence.keywords)
    return {
        word: math.log1p(count) * (0.3 if len(word) < 4 and word.isascii() else 1)
        for word, count in counts.items()
    }


def _topicality(sentence: Sentence, weights: dict[str, float]) -> float:
    """The added words favour whole sentences over fragments."""
    length = max(len(sentence.fluent.split()), len(sentence.keywords))
    return sum(weights[word] for word in sentence.keywords) / (length + 15)


def _summary(sentences: Sequence[Sentence], weights: dict[str, float], taken: set[int]) -> Iterator[int]:
    """The most topical sentence of each stretch of the meeting. A topic that was covered counts for less."""
    weights, count = dict(weights), min(MAX_SUMMARY, math.ceil(math.sqrt(len(sentences)) / 3))

    def worth(index: int) -> float:
        text = sentences[index].fluent
        factor = (1 if text.endswith((".", "。", "!")) else 0.5) * (2 if cues.OVERVIEW.search(text) else 1)
        return _topicality(sentences[index], weights) * factor * (0.3 if index in taken else 1)

    for part in range(count):
        best = max(range(part * len(sentences) // count, (part + 1) * len(sentences) // count), key=worth)
        for word in sentences[best].keywords:
            weights[word] /= 2
        if best not in taken or not part:  # a summary is never empty
            yield best


def _repeats(sentence: Sentence, others: list[Sentence]) -> bool:
    return any(
        sentence.fluent == other.fluent and sentence.speaker == other.speaker for other in others[-100:]
    )


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
