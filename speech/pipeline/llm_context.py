"""What the chat model is told of the call so far."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from speech.commands import Role
from speech.events import FunctionCall
from speech.models.chat import Message

KEPT_AFTER_CUT = 2 / 3  # several turns go at once, since the chat model then has to read the rest again
MAX_ITEMS = 1000  # also of those that the limit on characters never drops
NO_RESULT = "No result has come yet."  # servers refuse a function call that no result follows


@dataclass(frozen=True)
class ContextItem:
    role: Role
    text: str
    id: str = ""
    word_times: tuple[float, ...] = ()  # of a spoken answer: the middle of each word, in seconds of its audio
    calls: tuple[FunctionCall, ...] = ()
    results: Mapping[str, str] = field(default_factory=dict)  # by call

    @property
    def characters(self) -> int:
        return sum(map(len, (self.text, *self.results.values(), *(call.arguments for call in self.calls))))

    def until(self, seconds: float) -> Self:
        times = tuple(time for time in self.word_times if time <= seconds)
        return replace(self, text=" ".join(self.text.split()[: len(times)]), word_times=times)


@dataclass(frozen=True)
class LLMContext:
    kept_characters: int  # the oldest turns go, so that replies never slow down
    items: tuple[ContextItem, ...] = ()

    def messages(self, instructions: str) -> list[Message]:
        """Many chat templates take one system message, and want the two sides to alternate."""
        system = " ".join([instructions, *(item.text for item in self.items if item.role == "system")])
        messages: list[Message] = [{"role": "system", "content": system.strip()}]
        for item in self.items:
            if item.role == "system" or not (item.text or item.calls):
                continue
            earlier = messages.pop()["content"] if messages[-1]["role"] == item.role else ""
            messages.append({"role": item.role, "content": f"{earlier} {item.text}".strip()})
            if item.calls:
                messages[-1]["tool_calls"] = [_tool_call(call) for call in item.calls]
                messages += _results(item)
        return messages

    def plus(self, item: ContextItem, after: str | None = None) -> Self:
        """At the end, or `after` the item of that id. One that is not here any more means the start."""
        items = list(self.items[1 - MAX_ITEMS :])
        before = self.find(after) if after else next(reversed(items), None)
        place = next((index + 1 for index, old in enumerate(items) if old is before), 0)
        items.insert(place, replace(item, text=item.text[-self.kept_characters :]))
        # By preference after an answer, so that a question does not change the chat model's prefilled cache.
        if _characters(items) > self.kept_characters * (1 if item.role == "assistant" else 2):
            while len(turns := [old for old in items if old.role != "system"]) > 2 and (
                _characters(items) > self.kept_characters * KEPT_AFTER_CUT or turns[0].role != "user"
            ):
                items.remove(turns[0])
        return replace(self, items=tuple(items))

    def find(self, item_id: str) -> ContextItem | None:
        """By its own id, or that of one of its function calls."""
        ids = ((item, (item.id, *(call.call for call in item.calls))) for item in reversed(self.items))
        return next((item for item, own in ids if item_id and item_id in own), None)

    def replacing(self, old: ContextItem, new: ContextItem | None) -> Self:
        return replace(self, items=tuple(filter(None, (new if item is old else item for item in self.items))))


def _characters(items: list[ContextItem]) -> int:
    return sum(item.characters for item in items)


def _tool_call(call: FunctionCall) -> dict[str, Any]:
    return {"id": call.call, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _results(item: ContextItem) -> Iterator[Message]:
    for call in item.calls:
        yield {"role": "tool", "tool_call_id": call.call, "content": item.results.get(call.call, NO_RESULT)}
