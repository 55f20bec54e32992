"""Pocket TTS: Kyutai's voice cloning for CPUs, through its own package."""
