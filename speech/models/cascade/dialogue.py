"""The core of a call: turns, responses, the chat history and commands. It plays nothing: see `delivery`.

A response is begun at every short pause, and held back until the pause is long enough to end the turn. So
waiting for the user costs no time, and an answer to half a question is never heard.
"""

import asyncio
from dataclasses import dataclass, fields, replace

from speech import commands
from speech.commands import Command
from speech.errors import AntiphonError, InputError
from speech.events import (
    CommandAck,
    FunctionCall,
    Notice,
    Refused,
    ResponseBegan,
    ResponseEnded,
    ResponseStatus,
    Said,
    Truncated,
    TurnCommitted,
)
from speech.models.cascade.history import ChatHistory, Item
from speech.models.cascade.listener import Listener, Spawn, Utterance, new_item
from speech.models.cascade.reply import Brief, Responder, Response
from speech.models.options import TalkOptions
from speech.runtime.context import CALL_RATE, Context

NO_FUNCTIONS = Notice("The built-in chat model calls no functions. Choose a chat server.", "no_functions")
NO_WORDS = Notice("The chat model's answer held no words to speak.", "empty_answer")


class _RefusalError(InputError):
    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass
class Dialogue:
    """One task drives it: `obey`, the listener's `hear`, `listen` and `take_turn`, over and over."""

    context: Context
    options: TalkOptions
    spawn: Spawn
    listener: Listener
    responder: Responder
    history: ChatHistory
    brief: Brief
    interruptible: bool
    responds: bool = True
    response: Response | None = None  # in progress
    making: asyncio.Task[None] | None = None  # the chat model's one task: a response, a draft or a prefill
    spoke_until: float = 0.0  # the end of the agent's latest word, in a clocked call
    _draft: tuple[Utterance, Response] | None = None
    _committing: tuple[Utterance, bool] | None = None  # a `Commit` that waits for its words, and `respond`
    _owes_response: bool = False  # a turn ended during a response that cannot be interrupted

    @property
    def idle(self) -> bool:
        return not (self.listener.item or self.response or self._committing or self._owes_response)

    @property
    def spoken_over(self) -> bool:
        return bool(self.response and self.listener.item and self.interruptible)

    async def listen(self, *, live: bool, silence: float = 0.0) -> None:
        if not self._committing:
            await self.listener.follow(live=live, silence=silence)
        if self._draft and self._draft[0] is not self.listener.utterance:
            self._stop_making()

    async def take_turn(self, *, live: bool) -> None:
        """Commit the user's turn if it is over, and else prepare for that."""
        utterance = self.listener.utterance
        if utterance and (text := utterance.text) is not None and self.listener.turn_is_over:
            await self.listener.end_utterance()
            await self._commit(utterance.item, text, utterance.start, utterance.end)
            self._owes_response |= self.responds and bool(text)
        elif live:
            self.draft()
        if self._owes_response and not self.response:
            await self.respond()

    def draft(self) -> None:
        """Begin a response to the turn so far, once its words are known."""
        utterance, occupied = self.listener.utterance, self._draft or self.response or self._owes_response
        if utterance and (text := utterance.text) and self.responds and not occupied:
            self._draft = utterance, self._make(self.history.plus(Item("user", text)), self.brief)

    async def respond(self, brief: Brief | None = None, text: str = "") -> None:
        """`text` is spoken in place of the chat model's answer."""
        self.response = self._draft[1] if self._draft else self._make(self.history, brief or self.brief, text)
        self._draft, self._owes_response = None, False
        await self.context.emit(ResponseBegan(self.response.id))

    async def end_response(self, *, cancelled: bool = False) -> None:
        """Only what was heard of it enters the history."""
        if not (response := self.response):
            return
        item, error = response.item(whole=not cancelled), None if cancelled else response.error
        self.response, self.history = None, self.history.plus(item)
        self._stop_making()
        self.making = self.spawn(self.responder.prefill(self.history, self.brief))
        for call in item.calls:
            await self.context.emit(call)
        if error:
            await self.context.emit(Notice(str(error), error.code))
        elif not (cancelled or item.text or item.calls):
            await self.context.emit(NO_WORDS)
        status: ResponseStatus = "cancelled" if cancelled else "failed" if error else "completed"
        await self.context.emit(ResponseEnded(response.id, status, item.text, str(error or "")))

    async def hang_up(self, position: int) -> None:
        """A turn that the end of the call cuts short gets no answer, but belongs in the transcript."""
        await self.obey(position)
        while self._committing or self.listener.item:
            utterance = self._committing[0] if self._committing else await self.listener.commit()
            self._committing = utterance, False
            await self.end_response(cancelled=True)
            await utterance.transcribing
            await self.obey(position)
        await self.end_response(cancelled=True)

    def _make(self, history: ChatHistory, brief: Brief, text: str = "") -> Response:
        self._stop_making()
        response, grown = Response(), self.options.commands.arrived.set
        self.making = self.spawn(self.responder.make(response, history, brief, grown, text))
        return response

    def _stop_making(self) -> None:
        if self.making:
            self.making.cancel()
        self._draft = None

    async def _commit(self, item: str, text: str, start: float, end: float) -> None:
        self.history = self.history.plus(Item("user", text, item))
        await self.context.emit(TurnCommitted(item, text))
        if text:
            # A turn that overlapped an answer would read as talking over it, and join it to the next one.
            await self.context.emit(Said("user", f" {text}", min(max(start, self.spoke_until), end), end))

    async def obey(self, position: int) -> None:
        """Carry out the commands that came before this sample. They wait for an earlier `Commit`'s words."""
        while await self._finish_commit() and (command := self.options.commands.due(position)):
            if self._draft:
                self._stop_making()
            try:
                await self._prepare(command)
            except AntiphonError as error:
                await self.context.emit(Refused(command, str(error), error.code))
                continue
            await self.context.emit(CommandAck(command))
            await self._carry_out(command, position / CALL_RATE)

    async def _finish_commit(self) -> bool:
        if self._committing:
            utterance, respond = self._committing
            if utterance.text is None:
                return False
            self._committing = None
            await self._commit(utterance.item, utterance.text, utterance.start, utterance.end)
            if respond and utterance.text:
                await self.end_response(cancelled=True)
                await self.respond()
        return True

    async def _prepare(self, command: Command) -> None:
        """All of a command that can fail."""
        match command:
            case commands.TypedTurn(text) if not text.strip():
                raise _RefusalError("A typed turn needs some text.", "empty")
            case commands.Commit() if not self.listener.holds_audio:
                raise _RefusalError("There is no audio to commit.", "empty")
            case commands.Respond() if self.response:
                raise _RefusalError(
                    "A response is in progress. Wait for its end, or cancel it.", "responding"
                )
            case commands.Cancel() if not self.response:
                raise _RefusalError("No response is in progress.", "not_responding")
            case commands.Truncate(item) if self.response and item == self.response.id:
                pass
            case commands.Truncate(item) | commands.RemoveItem(item) | commands.FunctionResult(item):
                found = self.history.find(item)
                if not found or not (found.role == "assistant" or isinstance(command, commands.RemoveItem)):
                    raise _RefusalError(
                        f"The call holds nothing of that kind named {item!r}.", "unknown_item"
                    )
            case commands.Update(voice=voice, language=language, patience=patience):
                TalkOptions.declared()["patience"].check(patience)
                now = self.responder.voice, self.responder.language
                named = await self.context.work(self.options.find_voice, voice or None)
                wanted = now[0] if voice is None else named, now[1] if language is None else language or None
                if wanted != now:  # or a model that invents its voice would get another
                    await self.responder.choose(*wanted)

    async def _carry_out(self, command: Command, now: float) -> None:
        match command:
            case commands.TypedTurn(text):
                await self.end_response(cancelled=True)
                await self._commit(new_item(), text.strip(), now, now)
                await self.respond()
            case commands.Commit(respond):
                self._committing = await self.listener.commit(), respond
            case commands.Clear():
                await self.listener.clear()
            case commands.Respond():
                await self.respond(await self._brief_with(command), command.text)
            case commands.Cancel():
                await self.end_response(cancelled=True)
            case commands.Truncate(item, seconds):
                if self.response and item == self.response.id:
                    await self.end_response(cancelled=True)
                if old := self.history.find(item):
                    self.history = self.history.replacing(old, heard := old.until(seconds))
                    await self.context.emit(Truncated(item, heard.text))
            case commands.AddItem(role, text, item):
                self.history = self.history.plus(Item(role, text, item))
            case commands.AddCall(call, name, arguments):
                calls = (FunctionCall(call, name, arguments),)
                self.history = self.history.plus(Item("assistant", "", calls=calls))
            case commands.RemoveItem(item) if old := self.history.find(item):
                self.history = self.history.replacing(old, None)
            case commands.FunctionResult(call, output) if old := self.history.find(call):
                self.history = self.history.replacing(
                    old, replace(old, results={**old.results, call: output})
                )
            case commands.Update():
                await self._update(command)

    async def _update(self, update: commands.Update) -> None:
        self.brief = await self._brief_with(update)
        if update.responds is not None:
            self.responds = update.responds
        if update.interruptible is not None:
            self.interruptible = update.interruptible
        if update.patience is not None:
            self.listener.patience = update.patience
        if update.detects_turns is not None and update.detects_turns != self.listener.detects:
            self.listener.detects = update.detects_turns
            await self.listener.clear()

    async def _brief_with(self, command: commands.Respond | commands.Update) -> Brief:
        if command.tools and not self.responder.chat.calls_functions:
            await self.context.emit(NO_FUNCTIONS)
        given = {field.name: getattr(command, field.name) for field in fields(Brief)}
        return replace(self.brief, **{name: value for name, value in given.items() if value is not None})
