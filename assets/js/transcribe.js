// The Transcribe tab's panel: timed lines from the microphone or from a file.

import { CaptionAudio } from "./captions.js";
import { clock, create, following } from "./dom.js";
import { Panel } from "./panel.js";
import { ask } from "./server.js";
import { FLOOR_DB, decibels } from "./waveform.js";

// Models are trained on untreated sound, and a meeting that plays on this machine is no echo.
const UNTREATED = { echoCancellation: false, noiseSuppression: false };
const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
const LEAD_SECONDS = 0.15; // of audio played before and after a line
const RETRY_MS = 1000;
const MAX_LAG_SECONDS = 30 * 60; // of audio that is held for an app that does not come back

class TranscribePanel extends Panel {
  #lines = [];
  #tentative = create("span", "tentative");
  #audio = null; // of live captions
  #options = null; // their settings
  #excerpt = this.parts.excerpt;

  constructor(gradio) {
    super(gradio);
    const { toggle, copy, transcript } = this.parts;
    toggle.onclick = () => (this.state === "idle" ? this.listen(UNTREATED, () => this.#capture()) : this.stop());
    copy.onclick = () => this.#copy();
    transcript.onkeydown = (event) => this.#walk(event);
    this.#excerpt.onpause = () => this.#excerpt.paused && this.#markPlaying(null);
    this.#excerpt.onerror = () => {
      this.#markPlaying(null);
      this.messages.show("warning", { code: "excerpt", text: "The recording is no longer available." });
    };
  }

  render() {
    const busy = this.sound ? "Stop" : "Cancel";
    this.parts.toggle.textContent = this.state === "idle" ? "Start listening" : busy;
    if (!this.sound) this.#showLevel(0);
  }

  #capture() {
    this.#audio = new CaptionAudio(this.sound.sampleRate);
    this.sound.capture((frame) => {
      this.#showLevel(frame.peak);
      this.#audio.add(frame);
      if (this.#audio.lag > MAX_LAG_SECONDS) this.fail("The captions fell half an hour behind.", "dropped");
    });
  }

  clear() {
    super.clear();
    this.#clearLines();
    this.#excerpt.pause();
    this.parts.lag.textContent = this.parts.language.textContent = "–";
  }

  #clearLines() {
    this.#lines = [];
    this.parts.transcript.replaceChildren();
    this.parts.copy.disabled = true;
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

  on_ready({ model }) {
    this.messages.remove("dropped");
    this.enter("running");
    this.#audio?.sendTo(this.socket);
    if (this.state !== "running") return;
    if (this.#audio) this.messages.status(`Listening with ${model}.`);
    else this.messages.progress({ text: `Transcribing with ${model}…` });
  }

  // `lines` are final text, and replace those from the index `first` on: the last line may grow.
  on_lines({ first, lines, tentative, heard, language }) {
    const { transcript, lag, copy } = this.parts;
    following(transcript, () => {
      lines.forEach((line, offset) => this.#setLine(first + offset, line));
      this.#tentative.textContent = tentative;
      if (tentative) (this.#lines.at(-1)?.lastChild ?? transcript).append(this.#tentative);
      else this.#tentative.remove();
    });
    copy.disabled = !this.#lines.length;
    if (language) this.parts.language.textContent = LANGUAGE_NAMES.of(language);
    if (!this.#audio) return;
    this.#audio.heard(heard);
    lag.textContent = `${this.#audio.lag.toFixed(1)} s`;
  }

  #setLine(index, { text, start, end }) {
    if (!this.#lines[index]) {
      const line = (this.#lines[index] = create("button", "line"));
      line.tabIndex = index ? -1 : 0; // one stop for the Tab key; the arrow keys go from line to line
      line.append(create("time", "", clock(start)), create("span", ""));
      line.lastChild.append(create("span", "final"));
      this.parts.transcript.append(line);
    }
    const line = this.#lines[index];
    line.querySelector(".final").textContent = text;
    line.onclick = () => this.#play(line, start, end);
  }

  #walk(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const next = this.#lines[this.#lines.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  #play(line, start, end) {
    if (line.classList.contains("playing")) return this.#excerpt.pause();
    const span = `start=${Math.max(0, start - LEAD_SECONDS)}&end=${end + LEAD_SECONDS}`;
    this.#excerpt.src = `${this.entryUrl}/excerpt?${span}`;
    this.#excerpt.play().catch(() => {}); // another click came first, or `onerror` tells the user
    this.#markPlaying(line);
  }

  #markPlaying(line) {
    this.parts.transcript.querySelector(".playing")?.classList.remove("playing");
    line?.classList.add("playing");
  }

  async #copy() {
    const text = this.#lines.map((line) => line.querySelector(".final").textContent).join("\n");
    try {
      await navigator.clipboard.writeText(text);
      this.parts.copy.textContent = "Copied";
      setTimeout(() => (this.parts.copy.textContent = "Copy"), 1500);
    } catch {
      const advice = "The browser refused the clipboard. Download the TXT file instead.";
      this.messages.show("warning", { code: "copy", text: advice });
    }
  }

  #showLevel(peak) {
    const level = decibels(peak);
    this.parts.level.setAttribute("aria-valuenow", Math.round(level));
    this.parts.level.style.setProperty("--level", 1 - level / FLOOR_DB);
  }

  reset(status) {
    this.#audio = null;
    this.#tentative.remove();
    super.reset(status);
  }

  on_done({ completed, result }) {
    if (result.entry) this.offerDownloads();
    const kept = result.entry ? " The transcript is kept in History." : "";
    this.reset((completed ? "Done." : "Stopped.") + kept);
  }

  on_stalled() {
    super.on_stalled();
    this.#audio?.holdBack();
  }

  on_dropped({ text }) {
    if (this.#audio) return this.#reconnect(text);
    if (this.#lines.length) this.offerDownloads();
    super.on_dropped({ text });
  }

  async #reconnect(reason) {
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
    this.#clearLines();
    this.on_lines(lines);
    this.#audio.rewind(start);
    if (start === null) this.entry = null;
    this.connect(ticket);
  }
}

export const mount = (gradio) => new TranscribePanel(gradio);
