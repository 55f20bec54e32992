// The Speak tab's player: it plays speech while that is being made, and never hurries it.

import { takeSpeakers } from "./dom.js";
import { Panel } from "./panel.js";
import { Sound } from "./sound.js";
import { Waveform } from "./waveform.js";

const SAMPLE_RATE = 48000; // the highest of any model
const MAX_AHEAD_SECONDS = 600; // of audio that waits to be played, which all lies in memory

class SpeechPanel extends Panel {
  #wave = new Waveform(this.parts.wave);
  #unlocked = null;
  #model = "";
  #made = false; // only the playing is left
  #long = false; // hours of work, perhaps
  #newVoice = null; // the name of one that this speech saves
  #received = 0; // seconds
  #played = 0;
  #full = false; // the player gets no more

  constructor(gradio) {
    super(gradio);
    this.parts.stop.onclick = () => this.stop();
    this.parts.quiet.onclick = () => this.closeSound();
    window.addEventListener("beforeunload", (event) => this.precious && event.preventDefault());
    // The buttons that ask for speech are Gradio's, and Safari starts sound only during their click.
    const unlock = ({ target }) => {
      if (target.closest(".plays") && window.isSecureContext) this.#unlocked ??= new Sound(SAMPLE_RATE);
    };
    document.addEventListener("click", unlock, { capture: true });
  }

  render() {
    this.parts.stop.disabled = this.state === "idle";
    this.parts.quiet.hidden = !(this.precious && this.sound);
  }

  // Pressing Speak again replaces the running speech, unless that is long.
  get precious() {
    return this.#long && !this.#made && this.state === "running";
  }

  // Python shows the result of the entry that "stop" names. A remake leaves it until its own is whole.
  clear({ amends, long = false, newVoice = null }) {
    super.clear();
    this.#wave.clear();
    this.#made = this.#full = false;
    this.#long = long;
    this.#newVoice = newVoice;
    this.#received = this.#played = 0;
    if (!amends) this.trigger("stop", {});
  }

  async accept() {
    const current = this.watchRun();
    const silence = () => (this.#made ? this.reset(`Spoken by ${this.#model}.`) : this.closeSound());
    takeSpeakers(() => current() && silence(), this);
    try {
      this.sound = this.#unlocked ?? new Sound(SAMPLE_RATE);
      this.#unlocked = null;
      await this.sound.openPlayer({ live: false }, ({ peak, position, finished }) => {
        this.#played = position;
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
    if (this.#newVoice) this.trigger("select", { voice: this.#newVoice });
  }

  on_audio(samples) {
    if (!this.sound || this.#full) return;
    this.#received += samples.length / this.sound.sampleRate;
    this.sound.play(samples);
    this.#full = this.#received - this.#played > MAX_AHEAD_SECONDS;
    const text = "Only the opening is played. The rest can be heard once it is made, or after Stop.";
    if (this.#full) this.messages.show("info", { code: "sound", text });
  }

  on_done({ completed, result }) {
    if (result.entry) this.trigger("stop", result);
    this.#made = true;
    this.messages.remove("differs"); // the result lists them all
    this.render();
    if (!completed || !this.sound) return this.reset(completed ? `Spoken by ${this.#model}.` : "Stopped.");
    this.messages.status(`Playing ${this.#model}…`);
    this.sound.playToEnd();
  }
}

export const mount = (gradio) => new SpeechPanel(gradio);
