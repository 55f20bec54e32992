"""Checks of VoxCPM2's real files, against facts that other projects report."""

from pathlib import Path

from speech.models.voxcpm2.synthesizer import VoxCpm2
from speech.runtime.context import Context
from speech.verify.checks import Check, same_file, same_ids

SHA256 = {
    "config.json": "405f0dcd92f7feba6011ed4eac5c8d4f74cba9712f07fd5cfa3063bbdd95402c",
    "tokenizer.json": "f8984687e4a92a3503d521396d454b7d68e9fdaab2a0288eb3536c7c1aa4bc20",
    "audiovae.pth": "94b5d51e107e0507d4acc976cfdadb64edd6fd06d1f751dadbf2fd1594274bf1",
    "model.safetensors": "f7f964cfa9da23653baec6e6f7750719977ad944ed9f95fe52fe3a620506891d",
}
TOKENS = {
    "English": ("Hello, world!", [21045, 59342, 2809, 73]),
    "Chinese": ("你好，世界！", [59320, 59496, 59495, 65, 59792, 59868, 67]),
    "Korean": ("안녕하세요", [59320, 63750, 1324, 1222, 1238, 62153, 1325, 1221, 1273, 63282]),
}


async def checks(context: Context, model: VoxCpm2, folder: Path) -> list[Check]:
    files = [await context.work(same_file, folder / name, sha256) for name, sha256 in SHA256.items()]
    return files + [
        same_ids(f"{language} tokens", model.tokenizer.encode(text), ids)
        for language, (text, ids) in TOKENS.items()
    ]
