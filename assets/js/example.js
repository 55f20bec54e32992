// An example question in the app's own voice, for a model that takes no text.

import { BASE, LOST } from "./server.js";

const LEAD_SECONDS = 2; // PersonaPlex opens with a greeting

export async function fetchExample(index, sampleRate) {
  const response = await fetch(`${BASE}/examples/${index}?rate=${sampleRate}`).catch(() => null);
  if (!response?.ok) throw new Error((await response?.json().catch(() => null))?.detail ?? LOST);
  return new Int16Array(await response.arrayBuffer());
}

// Gives a function that adds the next part of the question to a frame.
export function mixer(question, sampleRate) {
  let position = -LEAD_SECONDS * sampleRate;
  return (frame) => {
    for (let index = 0; index < frame.length && position < question.length; index++, position++) {
      if (position >= 0) frame[index] = Math.max(-32768, Math.min(32767, frame[index] + question[position]));
    }
  };
}
