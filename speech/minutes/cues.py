"""English phrases that mark a decision, a task or an open question."""

import regex


def _any(*phrases: str) -> regex.Pattern[str]:
    return regex.compile(rf"\b(?:{'|'.join(phrases)})\b", regex.IGNORECASE)


_WILL = r"(?:'ll| will| shall|(?:'m|'re|'s| am| are| is)(?: not)? (?:going to|gonna)| won't)"
_GROUP = r"(?:we|board|team|committee|everyone|everybody)(?:'ve|'re| have| has| are| had)?"

DECIDED = _any(
    rf"{_GROUP}(?: \w+ly| all| now| also)? (?:decided|agreed?|settled|chosen?|voted|approved?|rejected)",
    r"(?:it|that)(?:'s| is| was| has been) (?:decided|agreed|settled|resolved|a deal|final)",
    r"(?:is|are|was|were) (?:approved|rejected|cancell?ed|postponed|adopted)",
    r"decision(?: is| was|(?=:))|motion (?:carrie|passe)[sd]|^(?:decided|agreed)(?=[,:] \w)",
    rf"(?:let's|we{_WILL}) (?:go (?:with|for|ahead)|stick (?:with|to))",
    r"we(?:'re| are) (?:going|sticking) with",
)
INTENDED = _any(
    rf"we{_WILL}|let's|there will",
    r"we(?: \w+ly)? (?:should|must|need to|have to|want|wanna|don't want|can't|cannot)",
    r"(?:should|must|has to|needs to) be(?! fine| okay| helpful)",
    r"so (?:it's|we've got|we have|no)|we've (?:talked about|said)|requirements? (?:is|are)",
)
HEDGE = _any(r"maybe|perhaps|might|could|would|not sure|don't know|whether|if|for example|suppose|wonder\w*")
AGREEMENT = _any(
    r"^(?:yes|yeah|yep|sure|ok|okay|right|agreed|exactly|definitely|absolutely|fine|good|great|perfect)",
    r"^(?:will do|of course|no problem|I agree|I can(?!'t)|I will|I'll)",
    r"^(?:that )?(?:sounds|works|makes sense)",
)
REFUSAL = _any(r"^(?:no(?! problem)|nope|I disagree|I can't|I don't (?:agree|think)|not)")
_ON_THE_SPOT = (
    r"go (?:first|next|over|through|on)|start(?= (?:with|by|off)|\W*$)|begin|get started|move on|hear|see|say"
    r"|repeat|wrap|stop t?here|hand over|be (?:honest|quick|brief)|(?:tell|show) you"
    r"|give us a|share my screen"
)
RUNS_THE_MEETING = _any(
    rf"(?:I'll|we'll|will|let's|gonna|going to|you|can) (?:just |now |quickly )?(?:{_ON_THE_SPOT})"
)

PROMISE = _any(
    r"I(?:'ll| will| shall|(?:'m| am) (?:going to|gonna)| need to| have to)(?! not| never) \w+",
    r"I can (?:take|do|handle|send|write|get)|leave (?:that|it) (?:to|with) me",
)
REQUEST = _any(
    r"(?<!(?:what|how|why|where|when) )(?:can|could|will|would) you(?! like)",
    r"please(?= \w)|I(?:'d like| want| need) you to",
)
ASSIGNMENT = regex.compile(  # its group is the name
    r"\b(\p{Lu}\p{Ll}+)(?: will| is going to| (?:has )?agreed to| needs to| is to|, you(?:'ll| will)) "
    r"(?!be\b|not\b)\w"
)
VOCATIVE = regex.compile(r"\b(\p{Lu}\p{Ll}+), (?:can|could|will|would|please)\b|, (\p{Lu}\p{Ll}+)[?.]$")
TASK = _any(
    r"send|e-?mail|write|draft|prepare|book|call|contact|ask|check|look into|find out|follow up|update|fix",
    r"order|schedule|arrange|organi[sz]e|review|circulate|set up|work on|talk to|take care|finish|action",
)
DEADLINE = _any(
    r"tomorrow|tonight|today|(?:mon|tues|wednes|thurs|fri|satur|sun)day|this afternoon|end of|by the \w+",
    r"(?:next|this) (?:week|month|meeting|time)",
)

UNDECIDED = _any(
    r"open (?:question|issue|point)|(?:still|remains?) (?:open|unclear|undecided)",
    r"to be (?:decided|confirmed)",
    r"(?:(?:have|did)(?:n't| not)|has(?:n't| not) been|not yet)(?: yet)? (?:decide|agree|settle)d?",
    r"(?:need|have|yet) to (?:decide|work out|figure out)|(?:still|we) (?:don't|do not) know|nobody knows",
)
UNSURE = _any(r"(?:not sure|don't know|wonder(?:ing)?) (?:if|whether|how|what|who|when|which)")
NO_ANSWER = _any(
    r"(?:don't|do not) know|not sure|no idea|good question|find out|(?:come|get) back to|nobody knows",
    r"not yet|leave (?:that|it) open|park (?:that|it)",
)

OVERVIEW = _any(
    r"to summari[sz]e|to sum up|in (?:summary|short)|recap|agenda|we discussed",
    r"(?:purpose|goal|aim) of|we(?:'re| are) here to|the (?:main|biggest|key) \w+",
)
