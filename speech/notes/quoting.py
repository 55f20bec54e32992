"""Answers with the notes' own sentences. They may miss the point of a question, but are never false."""

import regex

from speech.notes.index import Match
from speech.text.keywords import keywords
from speech.text.split import with_stop

MAX_WORDS = 50  # beyond which only the sentences that the best one depends on are added
WHOLE_WORDS = 25  # a passage this short is said whole
CLOSE = 0.12  # a sentence that scores this near to the best is said too
RELATED = 0.2  # the least score of an exception that is said with a rule

_REFERS_BACK = regex.compile(
    r"(?i)(?:it|its|they|their|this|that|these|those|he|she|such|then|after that|if so|if not|in that case"
    r"|however|but|except|otherwise|unless|although)\b"
)
_EXCEPTION = regex.compile(r"(?i)\b(?:no|not|cannot|never|only|except\w*|exclu\w+|unless|non-\w+)\b|n['’]t\b")
_YES_OR_NO = regex.compile(r"(?i)(?:yes|no|nope|sure|of course|absolutely|certainly)(?:[,.!:;]+ *| [-–—] |$)")


def quote(match: Match) -> str:
    """The best sentence, with those that qualify it, and its heading if it cannot be understood without."""
    section = match.section
    text = " ".join(with_stop(section.sentences[index]) for index in _chosen(match))
    if not section.heading:
        return text
    topic = set() if _EXCEPTION.search(section.heading) else keywords(section.heading)
    if section.is_answer:
        # "Yes" answers the question in the notes, and the caller may have asked its opposite.
        rest = text[opening.end() :] if (opening := _YES_OR_NO.match(text)) else text
        if topic and topic <= keywords(rest):
            return rest[0].upper() + rest[1:]
        return f"To the question “{section.heading}” the answer is: {text}"
    return text if topic & keywords(text) else f"{section.heading.rstrip('.:')}: {text}"


def _chosen(match: Match) -> list[int]:
    sentences, best = match.section.sentences, int(match.scores.argmax())
    whole = match.section.is_answer or len(match.section.passage.text.split()) <= WHOLE_WORDS
    chosen = _with_references(sentences, best)
    for index in (-match.scores).argsort().tolist():
        score = match.scores[index]
        is_exception = score >= RELATED and _EXCEPTION.search(sentences[index])
        more = chosen | _with_references(sentences, index)
        fits = sum(len(sentences[other].split()) for other in more) <= MAX_WORDS
        if fits and (whole or is_exception or score >= match.score - CLOSE):
            chosen = more
    return sorted(chosen | {0} if match.section.is_answer else chosen)


def _with_references(sentences: tuple[str, ...], index: int) -> set[int]:
    """The sentence, those that it refers back to, and those that refer back to it."""
    first = last = index
    while first and _REFERS_BACK.match(sentences[first]):
        first -= 1
    while last + 1 < len(sentences) and _REFERS_BACK.match(sentences[last + 1]):
        last += 1
    return set(range(first, last + 1))
