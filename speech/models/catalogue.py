"""Every model that the app offers. Reading this imports no network and no runtime."""

import re
from dataclasses import replace

from speech.errors import InputError
from speech.models.kokoro import presets as kokoro
from speech.models.personaplex import presets as personaplex
from speech.models.piper import presets as piper
from speech.models.repository import TOKENIZER, USUAL_FILES, RepositoryFiles
from speech.models.spec import ExtraFiles, Job, ModelSpec
from speech.runtime import machine

GB = 10**9
MB = 10**6
REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")  # a name on Hugging Face
SPEAKER_MODEL_FILE = "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"


def size_text(count: int) -> str:
    """Of so many bytes. A repository that is named by the user has no known size."""
    if not count:
        return "Unknown"
    return f"{count / GB:.1f} GB" if count >= GB / 10 else f"{count / MB:.0f} MB"


def _words(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


_WHISPER_SUMMARIES = {
    "tiny": "fastest, with most mistakes",
    "base": "quick, in many languages",
    "small": "more accurate, slower",
    "large-v3-turbo": "the most accurate Whisper, slowest",
}


def _whisper(name: str, size: str, download_mb: int, memory_mb: int, *costs: float) -> ModelSpec:
    return ModelSpec(
        name=name,
        job="transcribe",
        title=f"Whisper {size}",
        summary=_WHISPER_SUMMARIES[size],
        loader="speech.models.whisper.transcriber:load",
        licence="Apache-2.0",
        repo=f"openai/whisper-{size}",
        files=USUAL_FILES,
        download_bytes=download_mb * MB,
        memory_bytes=memory_mb * MB,
        recording_cost=costs[0],
        live_cost=costs[1],
        options=_words("language vocabulary"),
        translates=True,
    )


_TURBO = replace(
    _whisper("whisper-large-v3-turbo", "large-v3-turbo", 1621, 1800, 0.85, 8.5),
    licence="MIT",
    translates=False,
)

_PERSONAPLEX = ModelSpec(
    name="personaplex",
    job="talk",
    title="PersonaPlex 7B",
    summary="listens while it speaks",
    loader="speech.models.personaplex.conversation:load",
    licence="NVIDIA Open Model License",
    repo="nvidia/personaplex-7b-v1",
    revision="fdaf4090a61cb315c138a1faee287ffd6c716309",
    files=(
        "config.json",
        "tokenizer_spm_32k_3.model",
        "voices.tgz",
        "tokenizer-e351c8d8-checkpoint125.safetensors",
        "model.safetensors",
    ),
    download_bytes=17_134 * MB,
    memory_bytes=18_200 * MB,  # with 0.4 GB of kept prompts
    linear_weights=7_376 * MB,
    cache_values=786 * MB,
    window=2999,
    large=True,
    parts=("whisper",),
    options=_words(
        "text_temperature text_top_k audio_temperature audio_top_k seed restore_prompt transcriber"
    ),
    voices=personaplex.VOICES,
    resumable=True,
)

_CASCADE = ModelSpec(
    name="cascade",
    job="talk",
    title="Turn-based call",
    summary="light, for any machine",
    loader="",
    licence="That of its parts",
    live_cost=0.7,
    parts=("whisper", "smollm2", "piper"),
    options=_words(
        "text_temperature text_top_k transcriber synthesizer interruptible language greeting patience"
    ),
    turn_based=True,
    resumable=True,
)

_TURNS = ModelSpec(  # not among the cascade's parts, since a call does without it
    name="turns",
    job="endpoint",
    title="Smart Turn v3.2",
    summary="hears when you have finished",
    loader="speech.models.smart_turn.network:load",
    licence="BSD-2-Clause",
    repo="pipecat-ai/smart-turn-v3",
    revision="f766f81d3cfdf7737ac64aad813d91bbfd56bf93",
    files=("smart-turn-v3.2-cpu.onnx",),
    download_bytes=9 * MB,
    memory_bytes=60 * MB,
)

_SMOLLM2 = ModelSpec(
    name="smollm2",
    job="chat",
    title="SmolLM2 360M",
    summary="quick answers, which may be made up",
    loader="speech.models.chat.smollm:load",
    licence="Apache-2.0",
    repo="HuggingFaceTB/SmolLM2-360M-Instruct",
    files=("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"),
    download_bytes=726 * MB,
    memory_bytes=600 * MB,
    languages=_words("en"),
    parameters=362e6,
)

_SMOLLM2_1_7B = replace(
    _SMOLLM2,
    name="smollm2-1.7b",
    title="SmolLM2 1.7B",
    summary="better answers, and written minutes",
    preferred=lambda: machine.cores() >= 8,  # a token takes 150 ms on 2 cores, and speech needs its own
    repo="HuggingFaceTB/SmolLM2-1.7B-Instruct",
    download_bytes=3_425 * MB,
    memory_bytes=2_800 * MB,
    parameters=1.71e9,
    on_gpu="smollm2-1.7b-gpu",
)


def with_parameters(spec: ModelSpec, parameters: float) -> ModelSpec:
    """A chat model of this size that transformers runs, with memory for a call's cache."""
    return replace(
        spec,
        loader="speech.models.chat.pretrained:load",
        large=True,
        parameters=parameters,
        download_bytes=int(2 * parameters),
        memory_bytes=int(2.3 * parameters),
        linear_weights=int(0.9 * parameters),
    )


def _qwen3(size: str, repo: str, parameters: float, shards: int) -> ModelSpec:
    weights = (f"model-{shard:05}-of-{shards:05}.safetensors" for shard in range(1, shards + 1))
    files = ("config.json", "generation_config.json", *TOKENIZER, "model.safetensors.index.json", *weights)
    spec = ModelSpec(
        f"qwen3-{size.lower()}", "chat", f"Qwen3 {size}", "", "Apache-2.0", repo=repo, files=files
    )
    return with_parameters(replace(spec, summary="capable answers and minutes, on a GPU"), parameters)


_MINILM = ModelSpec(
    name="minilm",
    job="embed",
    title="MiniLM L6",
    summary="searches your notes",
    loader="speech.models.embedding.network:load",
    licence="Apache-2.0",
    repo="Xenova/all-MiniLM-L6-v2",
    files=("tokenizer.json", "onnx/model_quantized.onnx"),
    download_bytes=24 * MB,
    memory_bytes=100 * MB,
)

_VOXCPM2 = ModelSpec(
    name="voxcpm2",
    job="speak",
    title="VoxCPM2",
    summary="clones and designs voices",
    loader="speech.models.voxcpm2.synthesizer:load",
    licence="Apache-2.0",
    repo="openbmb/VoxCPM2",
    revision="32279effe8c19989596f05d353d1447f51d9e915",
    files=("config.json", "tokenizer.json", "audiovae.pth", "model.safetensors"),
    download_bytes=4_961 * MB,
    memory_bytes=6 * GB,
    linear_weights=2_110 * MB,
    needs_float32_on_mps=True,
    large=True,
    parts=("whisper",),
    options=frozenset({"style", "seed", "guidance", "steps"}),
    languages=_words(
        "ar da de el en es fi fr he hi id it ja km ko lo ms my nl no pl pt ru sv sw th tl tr vi zh"
    ),
    clones=True,
    invents_voices=True,
    packs_sentences=True,
    autoregressive=True,
    sound_tags="voxcpm2",
)

_COSYVOICE3 = ModelSpec(
    name="cosyvoice3",
    job="speak",
    title="CosyVoice3",
    summary="clones voices",
    loader="speech.models.cosyvoice3.synthesizer:load",
    licence="Apache-2.0",
    repo="FunAudioLLM/Fun-CosyVoice3-0.5B-2512",
    revision="29e01c4e8d000f4bcd70751be16fa94bf3d85a18",
    files=(
        "cosyvoice3.yaml",
        "CosyVoice-BlankEN/config.json",
        "CosyVoice-BlankEN/tokenizer_config.json",
        "CosyVoice-BlankEN/vocab.json",
        "CosyVoice-BlankEN/merges.txt",
        "campplus.onnx",
        "speech_tokenizer_v3.onnx",
        "hift.pt",
        "flow.pt",
        "llm.pt",
    ),
    download_bytes=4_439 * MB,
    memory_bytes=6 * GB,
    linear_weights=450 * MB,
    passes=2.5,  # two tokens, and the flow's share
    overflows_float16=True,  # in its flow
    large=True,
    parts=("whisper",),
    options=frozenset({"language", "style", "seed", "speed"}),
    languages=_words("de en es fr it ja ko ru zh"),
    clones=True,
    packs_sentences=True,
    autoregressive=True,
    sound_tags="cosyvoice3",
    misreads_kanji=True,
)

_COSYVOICE3_RL = replace(
    _COSYVOICE3,
    name="cosyvoice3-rl",
    title="CosyVoice3 RL",
    summary="clones voices, tuned to misread less",
    loader="speech.models.cosyvoice3.synthesizer:load_rl",
    files=tuple(name.replace("llm.pt", "llm.rl.pt") for name in _COSYVOICE3.files),
)

_PIPER = ModelSpec(
    name="piper",
    job="speak",
    title="Piper",
    summary="fast, in many languages",
    loader="speech.models.piper.synthesizer:load",
    licence="Public domain (the two default voices)",
    repo=piper.REPO,
    files=(*piper.files(piper.HIGH_VOICE), *piper.files(piper.LOW_VOICE)),
    download_bytes=127 * MB,
    memory_bytes=300 * MB,
    options=frozenset({"speed", "seed"}),
    voices=piper.VOICES,
    matches_voices=True,
    phonemizes=True,
)

_KOKORO = ModelSpec(
    name="kokoro",
    job="speak",
    title="Kokoro",
    summary="natural voices, light",
    loader="speech.models.kokoro.synthesizer:load",
    licence="Apache-2.0",
    preferred=kokoro.is_fast_here,
    repo="onnx-community/Kokoro-82M-v1.0-ONNX",
    revision="1939ad2a8e416c0acfeecc08a694d14ef25f2231",
    files=kokoro.FILES,
    download_bytes=347 * MB,
    memory_bytes=900 * MB,
    recording_cost=kokoro.COST,
    options=frozenset({"speed", "seed"}),
    voices=kokoro.VOICES,
    phonemizes=True,
)

_POCKET = ModelSpec(
    name="pocket",
    job="speak",
    title="Pocket TTS",
    summary="clones voices, light",
    loader="speech.models.pocket.synthesizer:load",
    licence="CC-BY-4.0",
    repo="kyutai/pocket-tts",
    revision="db04f0e653473e5c7333c69686ac92b7460b0c1d",  # both are those that the package names
    files=("languages/english/model.safetensors",),
    extra_files=(
        ExtraFiles(
            "kyutai/pocket-tts-without-voice-cloning",
            "00eac05ed3d16bdc3f6b5d598874019c34a89214",
            ("languages/english/tokenizer.json",),
        ),
    ),
    download_bytes=438 * MB,  # at most: its weights in float32
    memory_bytes=900 * MB,
    options=frozenset({"seed"}),
    languages=frozenset({"en"}),
    clones=True,
    autoregressive=True,
)

_VOXTRAL = ModelSpec(
    name="voxtral",
    job="transcribe",
    title="Voxtral Realtime 4B",
    summary="live captions on a GPU",
    loader="speech.models.voxtral.transcriber:load",
    licence="Apache-2.0",
    repo="mistralai/Voxtral-Mini-4B-Realtime-2602",
    revision="2769294da9567371363522aac9bbcfdd19447add",
    files=("config.json", "tekken.json", "model.safetensors"),
    download_bytes=8_875 * MB,
    memory_bytes=11 * GB,
    linear_weights=3_990 * MB,
    cache_values=535 * MB,
    large=True,
    options=frozenset({"delay_ms"}),
)

_PARAKEET = ModelSpec(
    name="parakeet",
    job="transcribe",
    title="Parakeet",
    summary="accurate, light enough for a CPU",
    loader="speech.models.parakeet.transcriber:load",
    licence="CC-BY-4.0",
    repo="nvidia/parakeet-tdt-0.6b-v3",
    revision="541d1f99c6b0c3cd0b11a95167540bb8edefd82b",
    files=("config.json", "tokenizer.json", "model.safetensors"),
    download_bytes=2_510 * MB,
    memory_bytes=800 * MB,
    recording_cost=0.08,
    live_cost=0.6,
    parts=("whisper",),  # for other languages, and to translate
    options=_words("language vocabulary"),
    preferred=lambda: True,
    languages=_words("bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"),
    translates=True,
)

_SPEAKERS = ModelSpec(
    name="speakers",
    job="diarize",
    title="CAM++ speaker labels",
    summary="tells speakers apart",
    loader="speech.models.speakers.network:load",
    licence="Apache-2.0",
    repo="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    files=(SPEAKER_MODEL_FILE,),
    download_bytes=28 * MB,
    memory_bytes=100 * MB,
)

_MIMI = ModelSpec(
    name="mimi",
    job="codec",
    title="Mimi",
    loader="speech.models.mimi.codec:load",
    licence="CC-BY-4.0",
    repo="kyutai/mimi",
    files=("config.json", "model.safetensors"),
    download_bytes=385 * MB,
    memory_bytes=400 * MB,
)

# Within a job, the large default comes first and the light default is the first that is not large.
CATALOGUE = {
    spec.name: spec
    for spec in (
        _PERSONAPLEX,
        _CASCADE,
        _SMOLLM2,
        _SMOLLM2_1_7B,
        _qwen3("4B", "Qwen/Qwen3-4B-Instruct-2507", 4.02e9, shards=3),
        _qwen3("8B", "Qwen/Qwen3-8B", 8.19e9, shards=5),
        _TURNS,
        _MINILM,
        _VOXCPM2,
        _COSYVOICE3,
        _COSYVOICE3_RL,
        _PIPER,
        _KOKORO,
        _POCKET,
        _VOXTRAL,
        _whisper("whisper", "base", 293, 300, 0.09, 0.5),
        _whisper("whisper-tiny", "tiny", 154, 200, 0.05, 0.27),
        _whisper("whisper-small", "small", 970, 700, 0.3, 1.9),
        _TURBO,
        _PARAKEET,
        _SPEAKERS,
    )
}
# Found by name, but not offered. No job needs Mimi by itself, as PersonaPlex brings its own copy.
_UNLISTED = {
    "whisper-base": CATALOGUE["whisper"],
    _TURBO.repo: _TURBO,
    "openai/whisper-base": CATALOGUE["whisper"],
    **{spec.repo: spec for spec in CATALOGUE.values() if spec.job == "chat"},
    _SMOLLM2_1_7B.on_gpu: with_parameters(
        replace(_SMOLLM2_1_7B, name=_SMOLLM2_1_7B.on_gpu, on_gpu=""), _SMOLLM2_1_7B.parameters
    ),
    "mimi": _MIMI,
    "kyutai/mimi": _MIMI,
}


def specs(job: Job) -> list[ModelSpec]:
    return [spec for spec in CATALOGUE.values() if spec.job == job]


def revision_of(repo: str) -> str:
    sources: list[ModelSpec | ExtraFiles] = [*CATALOGUE.values()]
    sources += (files for spec in CATALOGUE.values() for files in spec.extra_files)
    return next((source.revision for source in sources if source.repo == repo), "")


def model_of_preset(name: str, job: Job | None = None) -> ModelSpec | None:
    return next(
        (spec for spec in CATALOGUE.values() if job in (None, spec.job) and spec.voices.find(name)), None
    )


def find(name: str, job: Job | None = None) -> ModelSpec:
    """A model by its name. `owner/name` is a repository on Hugging Face: Whisper's, or a chat model's."""
    spec = CATALOGUE.get(name) or _UNLISTED.get(name)
    if spec is None and job == "chat" and REPOSITORY.fullmatch(name):
        spec = ModelSpec(name, "chat", name, "", "Its own", repo=name, files=RepositoryFiles(name))
    elif spec is None and REPOSITORY.fullmatch(name):
        files = RepositoryFiles(name)
        spec = replace(
            CATALOGUE["whisper"],
            name=name,
            title=name,
            summary="",
            repo=name,
            files=files,
            download_bytes=0,
            recording_cost=0,
        )
    if spec is None or job not in (None, spec.job):
        known = ", ".join(other.name for other in (specs(job) if job else CATALOGUE.values()))
        raise InputError(f"There is no {job + ' ' if job else ''}model named {name!r}. Choose from: {known}.")
    return spec
