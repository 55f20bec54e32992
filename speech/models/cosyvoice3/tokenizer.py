"""Text as the talker's ids: Qwen2's byte-level BPE, and the tags."""

import re
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from speech.errors import InputError, ModelError
from speech.models.cosyvoice3.config import FIRST_TEXT

SYSTEM_PROMPT = "You are a helpful assistant."
END_OF_PROMPT = "<|endofprompt|>"

# The tokens that follow Qwen2's vocabulary, in order. No file of the checkpoint lists them.
FIRST_TAG = 151_643
_MARKS_AND_SOUNDS = """
    <|endoftext|> <|im_start|> <|im_end|> <|endofprompt|> [breath] <strong> </strong> [noise] [laughter]
    [cough] [clucking] [accent] [quick_breath] <laughter> </laughter> [hissing] [sigh] [vocalized-noise]
    [lipsmack] [mn] <|endofsystem|>
"""
_ARPABET = """
    AA AA0 AA1 AA2 AE AE0 AE1 AE2 AH AH0 AH1 AH2 AO AO0 AO1 AO2 AW AW0 AW1 AW2 AY AY0 AY1 AY2 B CH D DH
    EH EH0 EH1 EH2 ER ER0 ER1 ER2 EY EY0 EY1 EY2 F G HH IH IH0 IH1 IH2 IY IY0 IY1 IY2 JH K L M N NG OW
    OW0 OW1 OW2 OY OY0 OY1 OY2 P R S SH T TH UH UH0 UH1 UH2 UW UW0 UW1 UW2 V W Y Z ZH
"""
_PINYIN = """
    a ai an ang ao b c ch d e ei en eng f g h i ian in ing iu ià iàn iàng iào iá ián iáng iáo iè ié iòng
    ióng iù iú iā iān iāng iāo iē iě iōng iū iǎ iǎn iǎng iǎo iǒng iǔ j k l m n o ong ou p q r s sh t u
    uang ue un uo uà uài uàn uàng uá uái uán uáng uè ué uì uí uò uó uā uāi uān uāng uē uě uī uō uǎ uǎi
    uǎn uǎng uǐ uǒ vè w x y z zh à ài àn àng ào á ái án áng áo è èi èn èng èr é éi én éng ér ì ìn ìng í
    ín íng ò òng òu ó óng óu ù ùn ú ún ā āi ān āng āo ē ēi ēn ēng ě ěi ěn ěng ěr ī īn īng ō ōng ōu ū ūn
    ǎ ǎi ǎn ǎng ǎo ǐ ǐn ǐng ǒ ǒng ǒu ǔ ǔn ǘ ǚ ǜ
"""

TAGS = (*_MARKS_AND_SOUNDS.split(), *(f"[{sound}]" for sound in (_ARPABET + _PINYIN).split()))

_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TAG = re.compile(f"({'|'.join(map(re.escape, TAGS))})")
_TAG_IDS = {tag: FIRST_TAG + index for index, tag in enumerate(TAGS)}
_CONTROL = re.compile("|".join(re.escape(tag) for tag in TAGS if tag.startswith("<|")))
_SURROGATE = re.compile("[\ud800-\udfff]")


class TextTokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            merges = models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"The vocabulary in {folder} cannot be read: {error}") from error
        self._bpe = Tokenizer(merges)
        self._bpe.normalizer = normalizers.NFC()
        self._bpe.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_WORD), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )

    def encode(self, text: str) -> list[int]:
        ids = []
        for part in _TAG.split(text):
            ids += [_TAG_IDS[part]] if part in _TAG_IDS else self._bpe.encode(part).ids
        return [FIRST_TEXT + token for token in ids]

    def words(self, text: str, name: str = "text") -> list[int]:
        """A user's text, which may hold sound and pronunciation tags."""
        return self.encode(_checked(text, name))

    def instruction(self, style: str) -> list[int]:
        return self.encode(f"{SYSTEM_PROMPT} {_checked(style, 'style')}".strip() + END_OF_PROMPT)


def _checked(text: str, name: str) -> str:
    if mark := _CONTROL.search(text):
        raise InputError(
            f"Remove {mark[0]} from the {name}: the app writes CosyVoice3's system prompt itself."
        )
    if _SURROGATE.search(text):
        raise InputError(f"The {name} is not valid Unicode.")
    return text
