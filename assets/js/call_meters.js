// A call's waveforms and its delay figures.

import { Waveform } from "./waveform.js";

const REPORTS_PER_READING = 12; // about a second

export class CallMeters {
  #parts;
  #userWave;
  #agentWave;
  #origin = null; // on the sound's clock, the time of the microphone's sample that matches the player's first
  #received = 0; // seconds of the agent's audio
  #delays = [];
  #delay = 0;

  constructor(parts) {
    this.#parts = parts;
    this.#userWave = new Waveform(parts.userWave);
    this.#agentWave = new Waveform(parts.agentWave);
  }

  // `goesOn` with the same player, after a dropped connection.
  clear(goesOn = false) {
    this.#origin = null;
    if (!goesOn) this.#received = 0;
    this.#parts.delay.textContent = this.#parts.reply.textContent = "–";
    for (const wave of [this.#userWave, this.#agentWave]) wave.clear();
  }

  sent(samples, time) {
    this.#origin ??= time - this.#received;
    this.#userWave.push(samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0) / 32768);
  }

  received(seconds) {
    this.#received += seconds;
  }

  // The agent's audio has one sample for each of the microphone's, so the player's position tells the delay.
  played({ peak, position, time }, outputDelay) {
    if (this.#origin === null) return;
    this.#agentWave.push(peak);
    this.#delays.push(time - this.#origin - position + outputDelay);
    if (this.#delays.length < REPORTS_PER_READING) return;
    this.#delay = this.#delays.splice(0).sort((a, b) => a - b)[REPORTS_PER_READING / 2];
    this.#parts.delay.textContent = `${Math.round(this.#delay * 1000)} ms`;
  }

  // `wait` is on the call's own clock.
  answered(wait) {
    this.#parts.reply.textContent = `${(wait + this.#delay).toFixed(1)} s`;
  }
}
