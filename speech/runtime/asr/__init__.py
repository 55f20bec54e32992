"""Transcribes a stream with a model that decodes a whole excerpt at a time, as Whisper and Parakeet do."""
