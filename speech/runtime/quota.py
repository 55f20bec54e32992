"""A visitor's part of something that a public app has too little of to give freely."""

from collections.abc import Iterable
from dataclasses import dataclass

from speech.errors import BusyError

# A household or an office shares an address. So does a client that takes new cookies to look new.
VISITORS_PER_ADDRESS = 3


@dataclass(frozen=True)
class Identity:
    """Whom a public app's limits count against."""

    address: str
    cookie: str = ""  # a digest. Those who send none count as one visitor for each address


def over_quota(who: Identity, uses: Iterable[tuple[Identity | None, int]], limit: int, words: str) -> str:
    """A sentence on the quota that these amounts exceed, or else nothing. `words` spell out the limit."""
    nearby = [(other, amount) for other, amount in uses if other and other.address == who.address]
    if sum(amount for other, amount in nearby if other == who) > limit:
        return f"This public app allows each visitor {words}."
    if sum(amount for _, amount in nearby) > VISITORS_PER_ADDRESS * limit:
        return f"This public app allows each address {VISITORS_PER_ADDRESS} times {words}."
    return ""


def check_one_more(who: Identity | None, holders: Iterable[Identity | None], limit: int, things: str) -> None:
    """Raises if a visitor may not have one more of these things. None is the owner, who has no quota."""
    uses = ((holder, 1) for holder in (who, *holders))
    if who and (refusal := over_quota(who, uses, limit, f"{limit} {things} at once")):
        raise BusyError(f"{refusal} Try again when one has ended.")
