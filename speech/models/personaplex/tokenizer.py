"""PersonaPlex's text: the persona going in, and the agent's words coming out."""

import codecs
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from speech.errors import ModelError

SYSTEM_TAG = "<system>"  # plain text, the same at both ends
LAST_CONTROL_ID = 3  # end of padding, start, end, padding


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        path = folder / "tokenizer_spm_32k_3.model"
        try:
            self.pieces = SentencePieceProcessor(model_proto=path.read_bytes())
        except (OSError, RuntimeError) as error:
            raise ModelError(f"{path} is missing or damaged. Download it again.") from error

    def persona_ids(self, persona: str) -> list[int]:
        text = persona.strip()
        if text and not (text.startswith(SYSTEM_TAG) and text.endswith(SYSTEM_TAG)):
            text = f"{SYSTEM_TAG} {text} {SYSTEM_TAG}"
        return self.pieces.encode(text)


class IncrementalDetokenizer:
    """One call's tokens as text. A character that is spelt in several byte tokens comes out whole."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = tokenizer.pieces
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")

    def __call__(self, token: int) -> str:
        if token <= LAST_CONTROL_ID:
            return ""
        piece = self._pieces.id_to_piece(token)
        data = (
            bytes([int(piece[1:-1], 16)]) if self._pieces.is_byte(token) else piece.replace("▁", " ").encode()
        )
        return "".join(filter(str.isprintable, self._decoder.decode(data)))
