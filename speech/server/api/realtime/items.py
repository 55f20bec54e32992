"""A conversation's items as its client knows them, and the ids by which the call knows them."""

import hashlib
from typing import Any, TypeAlias

from speech.server.errors import RequestError

Item: TypeAlias = dict[str, Any]

ROOT = "root"  # as the previous item: the start of the conversation
# Past either limit, the oldest items go.
MAX_ITEMS = 1000
MAX_CHARACTERS = 16_000_000
MAX_CALL_ID_CHARACTERS = 32  # OpenAI's. LiveKit sends back a hash of a longer id


class Items:
    def __init__(self) -> None:
        self._items: dict[str, Item] = {}
        self._order: list[str] = []
        self._sizes: dict[str, int] = {}
        self._call_ids: dict[str, str] = {}  # the chat server's, by the shorter ones that the client got

    @property
    def last(self) -> str | None:
        return self._order[-1] if self._order else None

    def get(self, item_id: str) -> Item | None:
        return self._items.get(item_id)

    def find(self, item_id: str, code: str) -> Item:
        if item_id not in self._items:
            raise RequestError(f"The conversation has no item {item_id!r}.", code, param="item_id")
        return self._items[item_id]

    def before(self, item_id: str) -> str | None:
        index = self._order.index(item_id) if item_id in self._items else 0
        return self._order[index - 1] if index else None

    def insert(self, item: Item, after: str | None = None) -> None:
        """By default at the end."""
        if item["id"] in self._items:
            self.remove(item["id"])
        if after in self._items:
            self._order.insert(self._order.index(after) + 1, item["id"])
        else:
            self._order.insert(0 if after == ROOT else len(self._order), item["id"])
        self._items[item["id"]], self._sizes[item["id"]] = item, len(str(item))
        while len(self._order) > MAX_ITEMS or (
            self._order[1:] and sum(self._sizes.values()) > MAX_CHARACTERS
        ):
            self.remove(self._order[0])

    def remove(self, item_id: str) -> None:
        self._order.remove(item_id)
        del self._items[item_id], self._sizes[item_id]

    def client_call_id(self, call_id: str) -> str:
        if len(call_id) <= MAX_CALL_ID_CHARACTERS:
            return call_id
        short = hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:MAX_CALL_ID_CHARACTERS]
        self._call_ids[short] = call_id
        return short

    def own_call_id(self, call_id: str) -> str:
        return self._call_ids.get(call_id, call_id)

    def own_id(self, item: Item) -> str:
        """The call keeps a function call and its output together, under the call's id."""
        return self.own_call_id(item["call_id"]) if "call_id" in item else item["id"]
