// The part of the Transcribe tab's panel that captions live audio: the microphone, or an online meeting.

import { CaptionAudio } from "./captions.js";
import { clock } from "./dom.js";
import { Lines } from "./lines.js";
import { LivePanel } from "./live.js";
import { confirm } from "./question.js";
import { shareAudio, stopTracks } from "./sound.js";
import { FLOOR_DB, decibels } from "./waveform.js";

// Models are trained on untreated sound, and a meeting that plays on this machine is no echo.
const UNTREATED = { echoCancellation: false, noiseSuppression: false };
// Here it is one, since the far side has its own channel.
const BESIDE_SHARED = { ...UNTREATED, echoCancellation: true };
const SHARING_ENDED = "The sharing has ended, so the far side is no longer heard. Your microphone still is.";
const RETRY_MS = 1000;
const MAX_LAG_SECONDS = 30 * 60; // of audio that is held for an app that does not come back

export class ListeningPanel extends LivePanel {
  lines = new Lines(this.parts.transcript);
  #audio = null;
  #held = []; // the audio of captions that ended before the model had heard it all
  #shared = null; // the far side's stream

  constructor(gradio) {
    super(gradio);
    const { toggle, meeting, finishHeld, discardHeld } = this.parts;
    toggle.onclick = () => {
      if (this.state === "idle") this.openSound(UNTREATED, () => this.#capture(false));
      else this.stop();
    };
    meeting.onclick = () => this.#joinMeeting();
    finishHeld.onclick = async () => {
      const { model } = await this.form.read(); // the earlier one may be what failed
      this.#held[0]?.update({ options: { ...this.#held[0].options, model } });
      this.#finishHeld();
    };
    discardHeld.onclick = async () => {
      if (await confirm("Discard the speech that is not transcribed yet?", "Discard")) this.#held.shift()?.discard();
      this.render();
    };
  }

  // Goes on with captions that a reload has cut short. Tells whether there are any.
  async finishAbandoned() {
    this.#held.push(...(await CaptionAudio.abandoned()));
    this.render();
    return this.#finishHeld();
  }

  #finishHeld() {
    if (this.state !== "idle" || !this.#held.length) return false;
    this.messages.clear();
    this.clear();
    (this.#audio = this.#held.shift()).end();
    this.#connect();
    return true;
  }

  render() {
    const { toggle, meeting, level, lag, held, heldText } = this.parts;
    toggle.textContent = this.state === "idle" ? "Start listening" : this.sound ? "Stop" : "Cancel";
    held.hidden = this.state !== "idle" || !this.#held.length;
    if (!held.hidden) heldText.textContent = `This browser holds ${clock(this.#held[0].lag)} of audio that is not transcribed yet.`;
    meeting.hidden = this.state !== "idle";
    level.hidden = lag.parentElement.hidden = !this.sound;
    if (!this.sound) this.#showLevel(0);
  }

  // The browser shares only right after a click, so that comes before the microphone.
  async #joinMeeting() {
    const stream = await this.#askToShare();
    if (!stream || this.state !== "idle") return stopTracks(stream);
    this.#shared = stream;
    this.openSound(BESIDE_SHARED, () => {
      const capturing = this.#capture(true);
      this.#hear(stream);
      return capturing;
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

  async #capture(meeting) {
    const [audio, current] = [CaptionAudio.begin({ meeting }, this.sound.sampleRate), this.watchRun()];
    const onframe = (frame) => {
      this.#showLevel(frame.peak);
      audio.add(frame);
      if (audio.lag > MAX_LAG_SECONDS) this.fail("The captions fell half an hour behind.", "dropped");
    };
    this.#audio = audio;
    this.clear();
    this.sound.capture(onframe, meeting ? 2 : 1);
    const values = await this.form.read();
    if (!current()) return;
    audio.update({ options: { ...values, meeting } });
    this.#connect();
  }

  #connect() {
    this.connect("captions", this.#audio.options, this.#audio.sampleRate);
  }

  #showLevel(peak) {
    const level = decibels(peak);
    this.parts.level.setAttribute("aria-valuenow", Math.round(level));
    this.parts.level.style.setProperty("--level", 1 - level / FLOOR_DB);
  }

  // What was said while the model loaded, or while the connection was down, is still transcribed.
  get worthFinishing() {
    if (!this.#audio) return super.worthFinishing;
    return this.state === "running" || (this.#audio.unheard && !this.messages.has("consent"));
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

  // The model has heard everything, and its words are stored.
  captionsFinished() {
    this.#audio?.discard();
    this.#audio = null;
  }

  reset(status) {
    if (this.#audio) this.messages.remove("dropped");
    if (this.#audio?.unheard) {
      this.#audio.sendTo(null);
      this.#held.unshift(this.#audio);
    } else this.#audio?.discard();
    this.#audio = null;
    super.reset(status);
  }

  // `lines` are those of the stored transcript, which goes on from `start`.
  on_accepted({ start, lines }) {
    if (!this.#audio) return;
    this.lines.clear();
    this.on_lines(lines);
    this.#audio.rewind(start);
    this.entry = this.#audio.options.entry;
  }

  on_stored({ entry }) {
    super.on_stored({ entry });
    this.#audio?.update({ entry });
  }

  on_alive() {
    this.#audio?.send();
  }

  on_ready({ model }) {
    this.messages.remove("dropped");
    this.enter("running");
    this.#audio?.sendTo(this.socket);
    if (this.state !== "running") return;
    if (this.sound) this.messages.status(`Listening${this.#shared ? " to both sides" : ""} with ${model}.`);
    else this.messages.progress({ text: `Transcribing with ${model}…` });
  }

  on_lines({ heard }) {
    this.#audio?.heard(heard);
    this.parts.lag.textContent = this.#audio ? `${this.#audio.lag.toFixed(1)} s` : "–";
  }

  on_dropped({ text: reason }) {
    if (!this.#audio) return super.on_dropped({ text: reason });
    const current = this.watchRun();
    const text = `${reason} What is said meanwhile is kept in this browser, and will be transcribed.`;
    this.#audio.sendTo(null);
    this.messages.remove("stalled");
    if (!this.messages.has("dropped")) this.messages.show("warning", { code: "dropped", text });
    this.messages.progress({ text: "Reconnecting…" });
    setTimeout(() => {
      if (!current()) return;
      this.#connect();
      this.messages.progress({ text: "Reconnecting…" });
    }, RETRY_MS);
  }
}
