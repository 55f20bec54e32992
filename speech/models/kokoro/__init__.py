"""Kokoro: an 82M StyleTTS 2 model with preset voices, on ONNX Runtime."""
