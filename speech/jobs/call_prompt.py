"""What a full-duplex model's prompt holds: the voice, the persona, and as much of the notes as fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from speech.engine.context import EngineContext
from speech.models.options import MAX_PERSONA_CHARACTERS, TalkOptions
from speech.models.spec import ModelSpec
from speech.notes import Note, excerpt
from speech.text.split import sentences


@dataclass(frozen=True)
class Prompt:
    persona: str  # with the notes that fit
    room_used: float  # the share of the prompt's room that the voice and the persona take, without the notes
    notes_held: float  # the share of the notes that fits


async def fit_prompt(
    context: EngineContext, spec: ModelSpec, options: TalkOptions, notes: Sequence[Note]
) -> Prompt:
    """Needs the model's files, but does not load it. The options' voice must be resolved."""
    folder, window = await context.models.folder(context, spec), context.models.settings.of(spec.name).window
    return await context.work(_fit, folder, window, options, notes)


def _fit(folder: Path, window: int | None, options: TalkOptions, notes: Sequence[Note]) -> Prompt:
    from speech.models.personaplex.room import prompt_room  # it imports torch

    room = prompt_room(folder, window)
    text, share = excerpt(notes, MAX_PERSONA_CHARACTERS - len(options.persona) - 1)
    lines = [line for sentence in sentences(text, "en") if (line := sentence.strip())]
    held = "\n".join(lines[: room.fitting(options, lines)])[: len(text)]
    persona = "\n".join(filter(None, (options.persona, held)))
    share *= len(held) / len("\n".join(lines)[: len(text)]) if text else 1
    return Prompt(persona, room.used(options) / room.size, share)
