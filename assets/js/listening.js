// The part of the Transcribe tab's panel that captions live audio: the microphone, or an online meeting.

import { CaptionAudio } from "./captions.js";
import { Panel } from "./panel.js";
import { ask } from "./server.js";
import { shareAudio, stopTracks } from "./sound.js";
import { FLOOR_DB, decibels } from "./waveform.js";

// Models are trained on untreated sound, and a meeting that plays on this machine is no echo.
const UNTREATED = { echoCancellation: false, noiseSuppression: false };
// Here it is one, since the far side has its own channel.
const BESIDE_SHARED = { ...UNTREATED, echoCancellation: true };
const SHARING_ENDED = "The sharing has ended, so the far side is no longer heard. Your microphone still is.";
const RETRY_MS = 1000;
const MAX_LAG_SECONDS = 30 * 60; // of audio that is held for an app that does not come back

// A subclass has `lines`, with `clear()`.
export class ListeningPanel extends Panel {
  #audio = null;
  #options = null; // the captions' settings
  #shared = null; // the far side's stream

  constructor(gradio) {
    super(gradio);
    const { toggle, meeting } = this.parts;
    toggle.onclick = () => (this.state === "idle" ? this.listen(UNTREATED, () => this.#capture(1)) : this.stop());
    meeting.onclick = () => this.#joinMeeting();
  }

  render() {
    const { toggle, meeting, level, lag } = this.parts;
    toggle.textContent = this.state === "idle" ? "Start listening" : this.sound ? "Stop" : "Cancel";
    meeting.hidden = this.state !== "idle";
    level.hidden = lag.parentElement.hidden = !this.sound;
    if (!this.sound) this.#showLevel(0);
  }

  // Python has an event of its own for a meeting's session.
  trigger(event, data) {
    super.trigger(this.#shared ? "select" : event, data);
  }

  // The browser shares only right after a click, so that comes before the microphone.
  async #joinMeeting() {
    const stream = await this.#askToShare();
    if (!stream || this.state !== "idle") return stopTracks(stream);
    this.#shared = stream;
    this.listen(BESIDE_SHARED, () => {
      this.#capture(2);
      this.#hear(stream);
    });
  }

  #askToShare(remedy) {
    this.messages.remove("sharing");
    return shareAudio().catch(({ message }) => this.messages.show("error", { code: "sharing", text: message }, remedy));
  }

  #hear(stream) {
    const remedy = { label: "Share again", action: () => shareAgain() };
    const shareAgain = async () => {
      const again = await this.#askToShare(remedy);
      if (again && this.#shared === stream && this.sound) this.#hear(again);
      else stopTracks(again);
    };
    this.#shared = stream;
    this.sound.addFarSide(stream, () => this.messages.show("warning", { code: "sharing", text: SHARING_ENDED }, remedy));
  }

  #capture(channels) {
    this.#audio = new CaptionAudio(this.sound.sampleRate, channels);
    const onframe = (frame) => {
      this.#showLevel(frame.peak);
      this.#audio.add(frame);
      if (this.#audio.lag > MAX_LAG_SECONDS) this.fail("The captions fell half an hour behind.", "dropped");
    };
    this.sound.capture(onframe, channels);
  }

  #showLevel(peak) {
    const level = decibels(peak);
    this.parts.level.setAttribute("aria-valuenow", Math.round(level));
    this.parts.level.style.setProperty("--level", 1 - level / FLOOR_DB);
  }

  connect(ticket) {
    super.connect(ticket, this.#audio?.sampleRate); // the microphone may be closed by now
  }

  async accept({ options }) {
    this.#options = options;
  }

  // What was said while the model loaded, or while the connection was down, is still transcribed.
  get worthFinishing() {
    if (!this.#audio) return super.worthFinishing;
    return this.state === "running" || (this.#audio.spoken && !this.messages.has("consent"));
  }

  endAudio() {
    this.#audio.end();
  }

  closeSound() {
    if (this.#shared) this.messages.remove("sharing");
    stopTracks(this.#shared);
    this.#shared = null;
    super.closeSound();
  }

  reset(status) {
    this.#audio = null;
    super.reset(status);
  }

  on_ready({ model }) {
    this.messages.remove("dropped");
    this.enter("running");
    this.#audio?.sendTo(this.socket);
    if (this.state !== "running") return;
    if (this.#audio) this.messages.status(`Listening${this.#shared ? " to both sides" : ""} with ${model}.`);
    else this.messages.progress({ text: `Transcribing with ${model}…` });
  }

  on_lines({ heard }) {
    this.#audio?.heard(heard);
    this.parts.lag.textContent = this.#audio ? `${this.#audio.lag.toFixed(1)} s` : "–";
  }

  on_stalled() {
    super.on_stalled();
    this.#audio?.holdBack();
  }

  async on_dropped({ text: reason }) {
    if (!this.#audio) return super.on_dropped({ text: reason });
    const current = this.watchRun();
    this.#audio.sendTo(null);
    this.messages.remove("stalled");
    const text = `${reason} Keep this page open: what is said meanwhile is kept, and will be transcribed.`;
    this.messages.show("warning", { code: "dropped", text });
    this.messages.progress({ text: "Reconnecting…" });
    while (current()) {
      const where = { options: this.#options, entry: this.entry, since: this.#audio.since };
      const answer = await ask("/captions/resume", where, 15_000).catch((error) => error);
      if (!current()) return;
      if (answer.status === 400) return this.fail(answer.message, "dropped");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      if (answer.ticket && current()) return this.#resume(answer);
    }
  }

  #resume({ ticket, start, lines }) {
    this.lines.clear();
    this.on_lines(lines);
    this.#audio.rewind(start);
    if (start === null) this.entry = null;
    this.connect(ticket);
  }
}
