"""Fits messages to strict chat templates, such as Gemma's, Mistral's and Qwen's."""

from collections.abc import Sequence

from speech.models.chat import Message

# Stand-ins for the turns that such a template demands and the call does not have.
OPENING: Message = {"role": "user", "content": "Hello."}
GO_ON: Message = {"role": "user", "content": "Go on."}
AFTER_RESULTS: Message = {"role": "assistant", "content": "One moment."}


def alternating(messages: Sequence[Message]) -> list[Message]:
    """One system message, then alternating turns. The assistant has neither the first nor the last."""
    turns: list[Message] = []
    for message in messages:
        role, before = message["role"], turns[-1]["role"] if turns else None
        if role == "system":
            continue
        if role == before != "tool":
            message = {**message, "content": f"{turns.pop()['content']} {message['content']}".strip()}
        elif (before, role) == (None, "assistant"):
            turns.append(OPENING)
        elif (before, role) == ("tool", "user"):
            turns.append(AFTER_RESULTS)
        turns.append(message)
    if not turns or turns[-1]["role"] == "assistant":
        turns.append(GO_ON if turns else OPENING)
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system").strip()
    return [Message(role="system", content=system), *turns] if system else turns


def without_system(messages: Sequence[Message]) -> list[Message]:
    """For a template that has no system role: the instructions open the user's first turn."""
    first, *turns = alternating(messages)
    if first["role"] != "system":
        return [first, *turns]
    return [{"role": "user", "content": f"{first['content']}\n\n{turns[0]['content']}"}, *turns[1:]]
