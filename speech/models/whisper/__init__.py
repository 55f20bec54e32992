"""Whisper on CTranslate2, in int8 on the CPU."""
