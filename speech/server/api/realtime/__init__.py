"""`/v1/realtime`: a conversation, or live transcription in vLLM's dialect or OpenAI's."""

import time
from typing import Any

from speech.errors import AntiphonError
from speech.server.api.names import job_named
from speech.server.api.realtime.conversation import ConversationDialect
from speech.server.api.realtime.transcription import TranscriptionDialect
from speech.server.api.realtime.utterances import UtteranceQueue
from speech.server.api.realtime.vllm import VllmDialect
from speech.server.sockets import Client, json_object
from speech.server.tasks import race

Dialect = ConversationDialect | TranscriptionDialect | VllmDialect

CONVERSATION_FIELDS = {"instructions", "tools", "output_modalities"}


async def serve(client: Client) -> None:
    await _Socket(client).run()


class _Socket:
    """The address gives the first dialect, and the first event that shows one settles it."""

    def __init__(self, client: Client) -> None:
        self._client, self._queue = client, UtteranceQueue()
        model = client.query.get("model", "")[:200] or None
        self._job = "transcribe" if client.query.get("intent") == "transcription" else job_named(model)
        self._vllm = VllmDialect(client, self._queue)
        self._transcription = TranscriptionDialect(
            client, self._queue, None if self._job == "talk" else model
        )
        self._conversation = ConversationDialect(client, model)
        # A conversation's client refuses the greeting of a transcription, so an unknown name gets the former.
        self._greeter = self._conversation if model and self._job != "transcribe" else self._transcription
        self._dialect: Dialect = (
            self._transcription if {"intent", "model"} & client.query.keys() else self._vllm
        )
        if self._job == "talk":
            self._dialect = self._conversation

    async def run(self) -> None:
        try:
            await race(self._read(), self._queue.work(), self._conversation.work())
        finally:
            self._conversation.abandon()

    async def _read(self) -> None:
        session = self._greeter.session()
        await self._greeter.send(
            "session.created", id=session["id"], created=int(time.time()), session=session
        )
        settled = False
        async for frame in self._client:
            event: dict[str, Any] = {}
            try:
                event = json_object(frame)
                if event.get("type") != "input_audio_buffer.append":
                    self._client.caller.visitor.check_text(str(frame))
                if not settled and (shown := self._shown_by(event)):
                    if shown is not self._dialect and not isinstance(self._dialect, VllmDialect):
                        self._dialect.abandon()
                    self._dialect, settled = shown, True
                await self._dialect.handle(event)
            except AntiphonError as error:
                await self._dialect.refuse(error, event)

    def _shown_by(self, event: dict[str, Any]) -> Dialect | None:
        match event:
            case {"type": "session.update", "session": session}:
                return self._conversation if self._converses(session) else self._transcription
            case {"type": "session.update", "model": _}:
                return self._vllm
            case {"type": "conversation.item.create" | "response.create"} if self._job != "transcribe":
                return self._conversation
        return None

    def _converses(self, session: object) -> bool:
        match session:
            case _ if self._job == "transcribe":
                return False
            case {"type": kind}:
                return bool(kind == "realtime")
            case dict() if CONVERSATION_FIELDS & session.keys():
                return True
            case {"audio": {"input": {"transcription": _}}}:
                return False
        return self._job == "talk"
