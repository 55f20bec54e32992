// The Speak tab's player: it plays speech while that is being made, and never trims it.

import { takeSpeakers } from "./dom.js";
import { Panel } from "./panel.js";
import { Sound } from "./sound.js";
import { Waveform } from "./waveform.js";

const SAMPLE_RATE = 48000; // the highest of any model

class SpeechPanel extends Panel {
  #wave = new Waveform(this.parts.wave);
  #unlocked = null;
  #model = "";
  #made = false; // only the playing is left

  constructor(gradio) {
    super(gradio);
    this.parts.stop.onclick = () => this.stop();
    // The buttons that ask for speech are Gradio's, and Safari starts sound only during their click.
    const unlock = ({ target }) => {
      if (target.closest(".plays") && window.isSecureContext) this.#unlocked ??= new Sound(SAMPLE_RATE);
    };
    document.addEventListener("click", unlock, { capture: true });
  }

  render() {
    this.parts.stop.disabled = this.state === "idle";
  }

  // Pressing Speak again replaces the running speech.
  get precious() {
    return false;
  }

  // Python shows the result of the entry that "stop" names. A remake leaves it until its own is whole.
  clear({ amends }) {
    super.clear();
    this.#wave.clear();
    this.#made = false;
    if (!amends) this.trigger("stop", {});
  }

  async accept() {
    const current = this.watchRun();
    const silence = () => (this.#made ? this.reset(`Spoken by ${this.#model}.`) : this.closeSound());
    takeSpeakers(() => current() && silence(), this);
    try {
      this.sound = this.#unlocked ?? new Sound(SAMPLE_RATE);
      this.#unlocked = null;
      await this.sound.openPlayer({ live: false }, ({ peak, finished }) => {
        this.#wave.push(peak);
        if (finished) this.reset(`Spoken by ${this.#model}.`);
      });
    } catch (error) {
      if (!current()) return;
      this.closeSound();
      const text = `${error.message} The speech can be played when it is finished.`;
      this.messages.show("warning", { code: "sound", text });
    }
  }

  on_ready({ model }) {
    this.#model = model;
    this.on_progress({ text: `Speaking with ${model}…` });
    this.enter("running");
  }

  on_audio(samples) {
    this.sound?.play(samples);
  }

  on_done({ completed, result }) {
    if (result.entry) this.trigger("stop", result);
    this.#made = true;
    if (!completed || !this.sound) return this.reset(completed ? `Spoken by ${this.#model}.` : "Stopped.");
    this.messages.status(`Playing ${this.#model}…`);
    this.sound.playToEnd();
  }
}

export const mount = (gradio) => new SpeechPanel(gradio);
