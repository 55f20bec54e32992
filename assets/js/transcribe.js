// The Transcribe tab's panel: timed lines from the microphone or from a file.

import { clock, create, following } from "./dom.js";
import { Panel } from "./panel.js";
import { FLOOR_DB, decibels } from "./waveform.js";

// Models are trained on untreated sound, and a meeting that plays on this machine is no echo.
const UNTREATED = { echoCancellation: false, noiseSuppression: false };
const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
const LEAD_SECONDS = 0.15; // of audio played before and after a line

class TranscribePanel extends Panel {
  #lines = [];
  #tentative = create("span", "tentative");
  #captured = 0; // seconds
  #excerpt = new Audio();

  constructor(gradio) {
    super(gradio);
    const { toggle, copy, transcript } = this.parts;
    toggle.onclick = () => {
      if (this.state === "idle") this.requestWithMicrophone(UNTREATED);
      else this.stop(this.sound ? "end" : "cancel");
    };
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

  async accept({ listens }) {
    if (!listens) this.closeSound();
    this.#lines = [];
    this.#captured = 0;
    this.parts.transcript.replaceChildren();
    this.parts.lag.textContent = this.parts.language.textContent = "–";
    this.parts.copy.disabled = true;
  }

  on_ready({ model }) {
    if (this.state !== "starting") return;
    this.enter("running");
    if (!this.sound) return this.messages.progress({ text: `Transcribing with ${model}…` });
    this.messages.status(`Listening with ${model}.`);
    this.sound.capture(({ samples, peak }) => {
      this.#captured += samples.length / this.sound.sampleRate;
      this.#showLevel(peak);
      this.socket?.sendAudio(samples);
    });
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
    if (this.sound) lag.textContent = `${Math.max(0, this.#captured - heard).toFixed(1)} s`;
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
    this.#tentative.remove();
    super.reset(status);
  }

  on_done({ completed, result }) {
    if (result.entry) this.offerDownloads();
    const kept = result.entry ? " The transcript is kept in History." : "";
    this.reset((completed ? "Done." : "Stopped.") + kept);
  }

  on_dropped() {
    if (this.#lines.length) this.offerDownloads();
    super.on_dropped();
  }
}

export const mount = (gradio) => new TranscribePanel(gradio);
