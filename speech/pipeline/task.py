"""Passes each stage's results to the next, and applies the caller's commands.

A response is drafted at every short pause, and held back until the pause is long enough to end the turn. So
waiting for the user costs no time, and an answer to half a question is never heard.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from speech import commands
from speech.commands import Command
from speech.errors import AntiphonError, InputError
from speech.events import (
    CommandAck,
    FunctionCall,
    Notice,
    Refused,
    Resolved,
    ResponseBegan,
    ResponseEnded,
    ResponseStatus,
    Said,
    Truncated,
    TurnCommitted,
)
from speech.models.options import SpeakOptions, TalkOptions, TranscribeOptions, Voice
from speech.pipeline.llm import ResponseConfig, language_name
from speech.pipeline.llm_context import ContextItem, LLMContext
from speech.pipeline.response import Response, ResponseGenerator
from speech.pipeline.stt import MIN_LANGUAGE_SECONDS, STTService
from speech.pipeline.turn_strategies import is_stop_command
from speech.pipeline.user_turns import UserTurn, UserTurnController, new_item
from speech.runtime.commands import CommandQueue
from speech.runtime.context import CALL_RATE, Context
from speech.text.language import language_code

NO_FUNCTIONS = Notice("This chat model calls no functions. Choose a chat server.", "no_functions")
NO_WORDS = Notice("The chat model's answer held no words to speak.", "empty_answer")


class _RefusalError(InputError):
    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


@dataclass
class PipelineTask:
    """A transport calls `apply_commands`, `user.hear`, `listen` and `take_turn`, over and over."""

    context: Context
    queue: CommandQueue
    user: UserTurnController
    stt: STTService
    generator: ResponseGenerator
    history: LLMContext
    config: ResponseConfig
    interruptible: bool
    find_voice: Callable[[str | None], Voice]  # blocks
    response: Response | None = None  # in progress
    _responds: bool = True  # to a detected turn
    _draft: tuple[UserTurn, Response] | None = None
    _committing: tuple[UserTurn, bool] | None = None  # a `Commit` that waits for its words, and its `respond`
    _owes_response: bool = False
    _warnings: set[str] = field(default_factory=set)  # by code
    _apology: str = ""  # the response to the latest turn, if the chat model does not speak its language

    @property
    def idle(self) -> bool:
        return not (self.user.item or self.response or self._committing or self._owes_response)

    @property
    def barge_in(self) -> bool:
        return bool(self.response and self.user.item and self.interruptible)

    async def set_voice(self, voice: Voice, language: str | None) -> None:
        """A voice or a language that cannot be used raises, and changes nothing."""
        language = language_code(language) if language else None
        await self.stt.check_language(language)
        await self.generator.tts.set_voice(voice, language)
        self.stt.set_language(language)
        self.config = replace(self.config, language=language)
        if language and (only := self.generator.llm.chat.language) and only != language:
            await self._warn_of_language(only)

    async def listen(self, *, caught_up: bool, silence: float = 0.0) -> None:
        if not self._committing:
            await self.user.follow(caught_up=caught_up, silence=silence)
        if self._draft and self._draft[0] is not self.user.turn:
            self._drop_draft()

    async def take_turn(self, *, caught_up: bool) -> None:
        """Commit the user's turn if it is over, and else prepare its response."""
        if (turn := self.user.turn) and (text := turn.text) is not None and self.user.turn_is_over:
            await self.user.end_turn()
            await self._commit_spoken(turn)
            if text:
                self._owes_response = self._responds and _needs_response(text)
        elif caught_up:
            self._prepare_response()
        if self._owes_response and not self.response:
            await self.respond()

    async def pass_backchannel(self) -> None:
        """The user's words go into the transcript, and the response goes on."""
        if turn := self.user.turn:
            await self.user.end_turn()
            if turn.text:
                await self.context.emit(Said("user", f" {turn.text}", turn.start, turn.end, turn.item))

    def _prepare_response(self) -> None:
        """A chat server elsewhere gets only whole turns: it may bill each request."""
        if self._draft or self.response or self._owes_response:
            return
        if not (self._responds and self.generator.llm.chat.on_this_machine):
            return
        if (turn := self.user.turn) and turn.text and _needs_response(turn.text):
            history = self.history.plus(ContextItem("user", turn.text))
            self._draft = turn, self.generator.respond(history, self.config, self._apology_for(turn))
        elif words := self.user.take_interim_text():
            self.generator.prefill(self.history.plus(ContextItem("user", words)), self.config)

    async def respond(self, config: ResponseConfig | None = None, text: str = "") -> None:
        """`text` is spoken in place of the chat model's answer."""
        draft, text = self._draft, text or self._apology
        self._draft, self._owes_response, self._apology = None, False, ""
        self.response = (
            draft[1] if draft else self.generator.respond(self.history, config or self.config, text)
        )
        await self.context.emit(ResponseBegan(self.response.id))

    async def end_response(self, *, cancelled: bool = False) -> None:
        """Of a cancelled response, only what was heard enters the history."""
        if not (response := self.response):
            return
        item, error = response.item(whole=not cancelled), None if cancelled else response.error
        self.response, self.history = None, self.history.plus(item)
        self.generator.prefill(self.history, self.config)
        for call in item.calls:
            await self.context.emit(call)
        if error:
            await self.warn(Notice(str(error), error.code))
        elif not (cancelled or item.text or item.calls):
            await self.warn(NO_WORDS)
        elif item.text or item.calls:
            while self._warnings:
                await self.context.emit(Resolved(self._warnings.pop()))
        status: ResponseStatus = "cancelled" if cancelled else "failed" if error else "completed"
        await self.context.emit(
            ResponseEnded(response.id, status, item.text, str(error or ""), tuple(response.sources))
        )

    async def warn(self, notice: Notice) -> None:
        """Of trouble with a response. The next one that is heard resolves it."""
        self._warnings.add(notice.code)
        await self.context.emit(notice)

    async def hang_up(self, position: int) -> None:
        """A turn that the end of the call cuts short gets no answer, but belongs in the transcript."""
        await self.apply_commands(position)
        while self._committing or self.user.item:
            turn = self._committing[0] if self._committing else await self.user.commit()
            self._committing = turn, False
            await self.end_response(cancelled=True)
            await turn.transcription
            await self.apply_commands(position)
        await self.end_response(cancelled=True)

    def _drop_draft(self) -> None:
        if self._draft:
            self.generator.cancel()
            self._draft = None

    async def _commit(self, item: str, text: str, start: float, end: float) -> None:
        """A stop command is kept from the chat model, which would take it as a part of the next question."""
        self.history = self.history.plus(ContextItem("user", text if _needs_response(text) else "", item))
        self._apology = ""
        await self.context.emit(TurnCommitted(item, text))
        if text:
            await self.context.emit(Said("user", f" {text}", start, end, item))

    async def _commit_spoken(self, turn: UserTurn) -> None:
        await self._commit(turn.item, turn.text or "", turn.start, turn.end)
        self._apology = self._apology_for(turn)
        if self._apology and (only := self.generator.llm.chat.language):
            await self._warn_of_language(only)

    def _apology_for(self, turn: UserTurn) -> str:
        only, (text, language, _) = self.generator.llm.chat.language, turn.transcription.result()
        if not only or self.config.language or language in (None, only) or not _needs_response(text):
            return ""
        sure = turn.end - turn.start >= MIN_LANGUAGE_SECONDS
        return f"Sorry, I speak only {language_name(only)}." if sure else ""

    async def _warn_of_language(self, only: str) -> None:
        text = f"This chat model speaks only {language_name(only)}. Choose another for other languages."
        await self.context.emit(Notice(text, "language"))

    async def apply_commands(self, position: int) -> None:
        """Apply the commands that came before this sample. They wait for an earlier `Commit`'s words."""
        while await self._finish_commit() and (command := self.queue.due(position)):
            self._drop_draft()
            try:
                await self._check(command)
            except AntiphonError as error:
                await self.context.emit(Refused(command, str(error), error.code))
                continue
            await self.context.emit(CommandAck(command))
            await self._apply(command, position / CALL_RATE)

    async def _finish_commit(self) -> bool:
        if self._committing:
            turn, respond = self._committing
            if turn.text is None:
                return False
            self._committing = None
            await self._commit_spoken(turn)
            if respond and turn.text:
                await self.end_response(cancelled=True)
                if _needs_response(turn.text):
                    await self.respond()
        return True

    async def _check(self, command: Command) -> None:
        """The part of a command that can fail."""
        match command:
            case commands.TypedTurn(text) if not text.strip():
                raise _RefusalError("A typed turn needs some text.", "empty")
            case commands.Commit() if not self.user.holds_audio:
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
            case commands.Update(voice=name, language=language):
                TalkOptions.declared()["patience"].check(command.patience)
                SpeakOptions.declared()["speed"].check(command.speed)
                TranscribeOptions.declared()["vocabulary"].check(command.vocabulary)
                now = self.generator.tts.voice, self.config.language
                voice = now[0] if name is None else await self.context.work(self.find_voice, name or None)
                wanted = voice, now[1] if language is None else language or None
                if wanted != now:  # a model that invents its voice would otherwise get another
                    await self.set_voice(*wanted)

    async def _apply(self, command: Command, now: float) -> None:
        match command:
            case commands.TypedTurn(text):
                await self.end_response(cancelled=True)
                await self._commit(new_item(), text.strip(), now, now)
                if _needs_response(text):
                    await self.respond()
            case commands.Commit(respond):
                self._committing = await self.user.commit(), respond
            case commands.Clear():
                await self.user.clear()
            case commands.Respond():
                await self.respond(await self._config_with(command), command.text)
            case commands.Cancel():
                await self.end_response(cancelled=True)
            case commands.Truncate(item, seconds):
                if self.response and item == self.response.id:
                    await self.end_response(cancelled=True)
                if old := self.history.find(item):
                    self.history = self.history.replacing(old, heard := old.until(seconds))
                    await self.context.emit(Truncated(item, heard.text))
            case commands.AddItem(role, text, item, after):
                self.history = self.history.plus(ContextItem(role, text, item), after)
            case commands.AddCall(call, name, arguments, after):
                calls = (FunctionCall(call, name, arguments),)
                self.history = self.history.plus(ContextItem("assistant", "", calls=calls), after)
            case commands.RemoveItem(item) if old := self.history.find(item):
                self.history = self.history.replacing(old, None)
            case commands.FunctionResult(call, output) if old := self.history.find(call):
                self.history = self.history.replacing(
                    old, replace(old, results={**old.results, call: output})
                )
            case commands.Update():
                await self._update(command)

    async def _update(self, update: commands.Update) -> None:
        self.config = await self._config_with(update)
        if update.responds is not None:
            self._responds = update.responds
        if update.interruptible is not None:
            self.interruptible = update.interruptible
        if update.speed is not None:
            await self.generator.tts.set_speed(update.speed)
        if update.vocabulary is not None:
            self.stt.set_vocabulary(update.vocabulary)
        await self.user.configure(update.patience, update.detects_turns)

    async def _config_with(self, command: commands.Respond | commands.Update) -> ResponseConfig:
        if command.tools and not self.generator.llm.chat.calls_functions:
            await self.context.emit(NO_FUNCTIONS)
        return self.config.updated(command)


def _needs_response(text: str) -> bool:
    return bool(text) and not is_stop_command(text)
