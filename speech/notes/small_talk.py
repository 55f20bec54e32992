"""Tells the parts of a turn that ask nothing of the notes from those that do."""

import regex

from speech.text.keywords import keywords

_PLEASANTRY = (
    r"(?:hello|hi|hiya|hey|howdy|greetings|good (?:morning|afternoon|evening|day|night))(?: there| again)?"
    r"|(?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again| anyway)?"
    r"(?: for [\w' ]{1,30}(?=[,.!]|$))?"
    r"|cheers|(?:i )?(?:really )?appreciate (?:it|that|your help)|you(?:'ve| have) been (?:very |so )?helpful"
    r"|(?:good ?)?bye(?:[ -]bye)?(?: now| for now)?|see you(?: later| soon| then)?|take care|you too"
    r"|have a (?:good|nice|great|lovely) \w+|(?:nice|good|pleased) to (?:meet|talk to|hear from) you"
    r"|how(?: are you(?: doing)?|'s it going| is it going| do you do)(?: today)?|what's up"
    r"|(?:i'm|i am) (?:fine|good|well|okay)|(?:my name is|my name's|this is) \w+(?: \w+)?(?=[,.!]|$)"
    r"|(?:that's|that is|that was|that sounds|sounds) (?:very |really )?"
    r"(?:all|it|great|good|fine|helpful|perfect)"
    r"(?: i needed| for now| for today)?|great|perfect|lovely|brilliant|wonderful|excellent|awesome|cool|nice"
    r"|good(?: to know)?|fine|ok|okay|all ?right|right|i see|got it|understood|never mind|no problem|sure"
    r"|yes|yeah|no|nope|oh|ah|well|um|uh|hmm|so|and|sorry|excuse me|please|help(?: me)?"
    r"|who(?: are you|'s this| is this| am i (?:talking|speaking) (?:to|with))|what(?:'s| is) your name"
    r"|are you (?:there|still there|a (?:robot|bot|human|real person))|can you (?:hear|help) me"
    r"|what can you (?:do|help(?: me)? with)|i(?: have|'ve got| have got) (?:a|another) (?:quick )?question"
)
_SMALL_TALK = regex.compile(rf"(?i)(?:\W*+(?:{_PLEASANTRY})\b){{1,8}}\W*")
_OPENING = regex.compile(rf"(?i)(?:(?:{_PLEASANTRY})[,.!?]+ *){{1,8}}")
_REPEAT = regex.compile(
    r"(?i)(?:(?:can|could|would) you |please )*(?:repeat (?:that|it)|say (?:that|it) again|come again"
    r"|pardon(?: me)?|what did you say|what was that)(?:,? please)?\W*"
)
_PRONOUN = regex.compile(r"(?i)\b(?:it|that|they|them|those)\b")
_POLITE = keywords(
    "hello hi hey good morning afternoon evening day today welcome thank thanks glad happy pleasure nice "
    "great lovely wonderful fine sure course problem help assist assistance assistant answer question ask "
    "feel call calling meet talk speak hear name goodbye bye see soon later take care time anytime ahead "
    "further"
)


def question_in(turn: str) -> str:
    """The turn without the greeting or thanks that open it. Empty if it is all small talk."""
    turn = turn.replace("’", "'").strip()
    if _SMALL_TALK.fullmatch(turn):
        return ""
    return turn[opening.end() :] if (opening := _OPENING.match(turn)) else turn


def asks_to_repeat(question: str) -> bool:
    return bool(_REPEAT.fullmatch(question))


def leans_on_last(question: str) -> bool:
    """Such as "How long does it take?", which has no subject of its own."""
    return len(keywords(question)) <= 2 and bool(_PRONOUN.search(question))


def only_polite(reply: str, known: str) -> bool:
    """It has no word with content but those of courtesy and those in `known`."""
    return keywords(reply.replace("eel free", "eel")) <= _POLITE | keywords(known)


def stock_reply(turn: str) -> str:
    if regex.search(r"(?i)bye|see you|take care|good night", turn):
        return "Goodbye!"
    if regex.search(r"(?i)thank|cheers|appreciate", turn):
        return "You're welcome!"
    if regex.search(r"(?i)\b(?:hello|hi|hey|morning|afternoon|evening)\b", turn):
        return "Hello! How can I help you?"
    return "I'm here to answer your questions. What would you like to know?"
