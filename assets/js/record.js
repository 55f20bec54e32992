// The Voices tab's recorder. It needs no session: the whole clip goes to Python with the event "stop".

import { clock } from "./dom.js";
import { Panel } from "./panel.js";
import { Waveform } from "./waveform.js";

const SAMPLE_RATE = 48000;
const UNTREATED = { echoCancellation: false, noiseSuppression: false };

class RecordPanel extends Panel {
  #wave = new Waveform(this.parts.wave);
  #frames = [];
  #rate;
  #maxSeconds;

  constructor(gradio) {
    super(gradio);
    this.#maxSeconds = gradio.maxSeconds;
    this.parts.toggle.onclick = () => (this.state === "idle" ? this.#start() : this.stop());
  }

  render() {
    this.parts.toggle.textContent = this.state === "idle" ? "Record" : "Stop";
  }

  async #start() {
    if (!(await this.openMicrophone(UNTREATED, null, SAMPLE_RATE))) return;
    this.#frames = [];
    this.#rate = this.sound.sampleRate;
    this.#wave.clear();
    this.enter("running");
    this.trigger("clear");
    this.sound.capture(({ samples, peak }) => {
      const seconds = (this.#frames.push(samples) * samples.length) / this.#rate;
      this.#wave.push(peak);
      if (this.state !== "running") return;
      this.parts.time.textContent = clock(seconds);
      if (seconds >= this.#maxSeconds) this.stop();
    });
    this.messages.status("Recording.");
  }

  get worthFinishing() {
    return this.state === "running";
  }

  endAudio() {
    const reader = new FileReader();
    reader.onload = () => this.trigger("stop", { samples: reader.result.split(",")[1], rate: this.#rate });
    reader.readAsDataURL(new Blob(this.#frames));
    this.reset("Recorded.");
  }
}

export const mount = (gradio) => new RecordPanel(gradio);
