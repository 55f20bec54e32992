// WAV files from frames of 16-bit mono samples.

export function wavFile(frames, rate) {
  const bytes = frames.reduce((sum, frame) => sum + frame.byteLength, 0);
  const format = [Uint32Array.of(16), Uint16Array.of(1, 1), Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16)];
  const parts = ["RIFF", Uint32Array.of(36 + bytes), "WAVEfmt ", ...format, "data", Uint32Array.of(bytes), ...frames];
  return new File(parts, "recording.wav", { type: "audio/wav" });
}

// Gives the `player`.
export function setSource(player, frames, rate) {
  URL.revokeObjectURL(player.src);
  return Object.assign(player, { src: URL.createObjectURL(wavFile(frames, rate)) });
}
