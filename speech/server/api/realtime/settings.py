"""The fields of a conversation's client events, and what they mean for a call. Others are ignored."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, PositiveInt

from speech import commands
from speech.engine import Engine
from speech.jobs.talk import TalkRequest
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.options import MAX_PERSONA_CHARACTERS
from speech.models.spec import ModelSpec
from speech.server.api.names import listed_voice, model_for, named_model
from speech.server.api.realtime.buffer import AudioFormat, TurnDetection
from speech.server.api.realtime.openai import ClientFields, TranscriptionConfig, merged, new_id
from speech.server.errors import RequestError
from speech.server.tasks import in_thread
from speech.server.validation import Name, checked
from speech.text.language import language_code

Id = Annotated[str, Field(min_length=1, max_length=200)]
Modalities = Annotated[
    list[Literal["text", "audio"]],
    Field(min_length=1),
    AfterValidator(lambda asked: ["audio" if "audio" in asked else "text"]),  # audio has its transcript
]


class Function(BaseModel):
    type: Literal["function"] = "function"
    name: Id
    description: str | None = None
    parameters: dict[str, JsonValue] | None = None


class Answering(ClientFields):
    """What a session sets, and a `response.create` may set for itself."""

    instructions: str | None = None
    tools: list[Function] | None = None
    tool_choice: Literal["auto", "none", "required"] | Function | None = None
    output_modalities: Modalities | None = None
    max_output_tokens: PositiveInt | Literal["inf"] | None = None

    def command_fields(self) -> dict[str, Any]:
        """For a `Respond` or an `Update`."""
        tools = (tool.model_dump(exclude={"type"}, exclude_none=True) for tool in self.tools or ())
        return {
            "instructions": self.instructions,
            "tools": None if self.tools is None else tuple(tools),
            "tool_choice": self.tool_choice.name
            if isinstance(self.tool_choice, Function)
            else self.tool_choice,
            "speaks": self.output_modalities and "audio" in self.output_modalities,
            "max_tokens": 0 if self.max_output_tokens == "inf" else self.max_output_tokens,
        }


class ResponseOptions(Answering):
    conversation: Literal["auto"] | None = None
    input: None = None
    metadata: dict[str, str] | None = None


class TurnHandling(TurnDetection):
    create_response: bool = True
    interrupt_response: bool = True


class SessionInput(ClientFields):
    format: AudioFormat = AudioFormat()
    transcription: TranscriptionConfig | None = None
    turn_detection: TurnHandling | None = TurnHandling()


class SessionOutput(ClientFields):
    format: AudioFormat = AudioFormat()
    voice: Annotated[Name | None, BeforeValidator(lambda v: v.get("id") if isinstance(v, dict) else v)] = None
    speed: float = Field(default=1.0, ge=0.25, le=4)


class SessionAudio(ClientFields):
    input: SessionInput = SessionInput()
    output: SessionOutput = SessionOutput()


class SessionConfig(Answering):
    type: Literal["realtime"] = "realtime"
    model: Name | None = None
    audio: SessionAudio = SessionAudio()

    def updated(self, event: dict[str, Any]) -> Self:
        return checked(type(self), merged(self.model_dump(exclude_unset=True), _object(event, "session")))

    def described(self) -> dict[str, Any]:
        fields = {"output_modalities": ["audio"], "tools": [], "tool_choice": "auto"}
        fields |= self.model_dump(exclude_none=True)
        return dict(merged({"audio": {"input": {"turn_detection": None}}}, fields))

    async def request(self, engine: Engine, visitor: Visitor, running: ModelSpec | None) -> TalkRequest:
        """The session's own values, over those of the saved persona that its instructions may name."""
        named = named_model(self.model, "talk")
        if running and named and named is not running:
            raise RequestError("The model cannot change during a call.", "cannot_update_model")
        given = self._options()
        if self._long_instructions:
            del given["persona"]
        persona = await in_thread(TalkRequest.of, visitor, **given)
        spec = running or named or await model_for(engine, "talk", persona.model)
        speakers = catalogue.specs("speak") if spec.turn_based else [spec]
        voice = await in_thread(listed_voice, visitor.voices, speakers, self.audio.output.voice)
        options = TalkRequest.supported_options(spec, persona.values())
        if self._long_instructions and not spec.turn_based:
            options["persona"] = self.instructions  # refused, with the limit of this model's prompt
        options["lossless"] = spec.turn_based
        return TalkRequest(
            model=spec.name, voice=voice or persona.voice, notes=persona.notes, clocked=False, **options
        )

    def _options(self) -> dict[str, Any]:
        heard = self.audio.input.transcription or TranscriptionConfig()
        turns = self.audio.input.turn_detection
        given: dict[str, Any] = {} if self.instructions is None else {"persona": self.instructions}
        if transcriber := named_model(heard.model, "transcribe"):
            given["transcriber"] = transcriber.name
        if language := heard.options().language:
            given["language"] = language_code(language)
        if turns and "silence_duration_ms" in turns.model_fields_set:
            given["patience"] = turns.silence_duration_ms / 1000
        if turns and "interrupt_response" in turns.model_fields_set:
            given["interruptible"] = turns.interrupt_response
        return given

    def command(self, request: TalkRequest) -> commands.Update:
        """Brings a running call to this session and its request."""
        turns = self.audio.input.turn_detection
        fields: dict[str, Any] = {"tools": (), "tool_choice": "auto", "speaks": True, "max_tokens": 0}
        fields |= {name: value for name, value in self.command_fields().items() if value is not None}
        return replace(
            commands.Update(**fields),
            instructions=self.instructions if self._long_instructions else request.persona,
            speed=self.audio.output.speed,
            vocabulary=self._vocabulary or "",
            voice=str(request.voice or ""),
            language=request.language or "",
            detects_turns=turns is not None,
            responds=turns is None or turns.create_response,
            interruptible=request.interruptible,
            patience=request.patience,
        )

    @property
    def turn_based_fields(self) -> list[str]:
        """The names of those that are set, and that a full-duplex model does without."""
        used = {
            "speed": self.audio.output.speed != 1,
            "max_output_tokens": isinstance(self.max_output_tokens, int),
            "prompt and keywords": self._vocabulary,
        }
        return [name for name, is_set in used.items() if is_set]

    @property
    def _vocabulary(self) -> str | None:
        return (self.audio.input.transcription or TranscriptionConfig()).options().vocabulary

    @property
    def _long_instructions(self) -> bool:
        """They are no persona's name, and reach the call by a command, which has no limit."""
        return len(self.instructions or "") > MAX_PERSONA_CHARACTERS

    @property
    def needs_commands(self) -> bool:
        turns = self.audio.input.turn_detection
        return bool(self.tools or self.output_modalities == ["text"] or not (turns and turns.create_response))


class Part(BaseModel):
    type: Literal["input_text", "output_text", "text", "input_audio", "output_audio"]
    text: str | None = None
    transcript: str | None = None


class ClientItem(ClientFields):
    id: Id = Field(default_factory=lambda: new_id("item"))


class MessageItem(ClientItem):
    type: Literal["message"]
    role: commands.Role
    content: list[Part] = Field(max_length=64)

    @property
    def text(self) -> str:
        texts = [part.text if part.transcript is None else part.transcript for part in self.content]
        if None in texts:
            raise RequestError("An item needs text. Send audio with input_audio_buffer.append.", param="item")
        return " ".join(filter(None, texts))


class FunctionCallItem(ClientItem):
    type: Literal["function_call"]
    call_id: Id = Field(default_factory=lambda: new_id("call"))
    name: Id
    arguments: str


class FunctionOutputItem(ClientItem):
    type: Literal["function_call_output"]
    call_id: Id
    output: str


class CreateItem(BaseModel):
    item: MessageItem | FunctionCallItem | FunctionOutputItem = Field(discriminator="type")
    previous_item_id: Id | None = None


class CreateResponse(BaseModel):
    response: ResponseOptions | None = None


class AboutItem(BaseModel):
    item_id: Id


class TruncateItem(AboutItem):
    audio_end_ms: int = Field(ge=0, le=2**31)


def _object(event: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := event.get(name), dict):
        raise RequestError(f"`{name}` must be a JSON object.", "invalid_event", param=name)
    return value
