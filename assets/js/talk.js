// The Talk tab's panel: a call, with both sides' waveforms and words.

import { clock, create, following, takeSpeakers } from "./dom.js";
import { rememberChecked } from "./memory.js";
import { Panel } from "./panel.js";
import { Waveform } from "./waveform.js";

const REPORTS_PER_READING = 12; // about a second

class TalkPanel extends Panel {
  #userWave = new Waveform(this.parts.userWave);
  #agentWave = new Waveform(this.parts.agentWave);
  #turns = new Map(); // elements by id
  #muted = false;
  #origin = null; // when the first frame was captured, on the clock of the sound
  #delays = [];
  #delay = 0;

  constructor(gradio) {
    super(gradio);
    rememberChecked("talk.echo", this.parts.echo);
    this.parts.toggle.onclick = () => (this.state === "idle" ? this.#start() : this.stop());
    this.parts.mute.onclick = () => {
      this.sound.muted = this.#muted = !this.#muted;
      this.render();
    };
    // A call that cannot be seen, because another tab was chosen, hangs up.
    const hangUp = () => ["starting", "running"].includes(this.state) && this.stop();
    new ResizeObserver(() => this.root.clientWidth || hangUp()).observe(this.root);
  }

  render() {
    const { toggle, mute, echo } = this.parts;
    toggle.textContent = this.state === "idle" ? "Start talking" : "Stop";
    mute.disabled = this.state !== "running";
    mute.setAttribute("aria-pressed", this.#muted && !mute.disabled);
    mute.textContent = this.#muted && !mute.disabled ? "Muted" : "Mute";
    echo.disabled = this.state !== "idle";
    if (!mute.disabled) this.messages.status(this.#muted ? "Muted. You are not heard." : "Listening. Go ahead.");
  }

  #start() {
    this.#muted = false;
    this.#origin = null;
    const prepare = () => this.sound.openPlayer({ live: true }, (report) => this.#played(report));
    takeSpeakers(() => {}, this);
    this.listen({ echoCancellation: this.parts.echo.checked }, prepare);
  }

  clear({ model = "" }) {
    super.clear();
    const { parts } = this;
    parts.model.textContent = model;
    parts.delay.textContent = parts.reply.textContent = "–";
    parts.transcript.replaceChildren();
    for (const record of [this.#turns, this.#userWave, this.#agentWave]) record.clear();
  }

  on_progress({ text, fraction }) {
    super.on_progress({ text: this.state === "starting" ? `Not listening yet. ${text}` : text, fraction });
  }

  // The agent's audio has one sample for each of the microphone's, so its position tells the delay.
  #played({ peak, position, time }) {
    if (this.#origin === null) return;
    this.#agentWave.push(peak);
    this.#delays.push(time - this.#origin - position + this.sound.outputDelay);
    if (this.#delays.length < REPORTS_PER_READING) return;
    this.#delay = this.#delays.sort((a, b) => a - b)[REPORTS_PER_READING / 2];
    this.#delays = [];
    this.parts.delay.textContent = `${Math.round(this.#delay * 1000)} ms`;
  }

  on_ready({ model }) {
    if (!this.enter("running")) return;
    this.parts.model.textContent = model;
    this.sound.capture(({ samples, peak, time }) => {
      this.#origin ??= time;
      this.#userWave.push(peak);
      this.socket?.sendAudio(samples);
    });
  }

  on_audio(samples) {
    this.sound?.play(samples);
  }

  // A turn is sent again as it grows. Its speaker is "user" or "agent".
  on_turn({ id, speaker, text, start, end }) {
    const { transcript } = this.parts;
    following(transcript, () => {
      if (!this.#turns.has(id)) this.#turns.set(id, this.#insert(speaker, start));
      const turn = this.#turns.get(id);
      turn.lastChild.textContent = text;
      turn.dataset.end = end;
    });
    const [question, answer] = [transcript.lastChild.previousSibling, transcript.lastChild];
    if (question?.matches(".user") && answer.matches(".agent") && +answer.dataset.start > question.dataset.end) {
      const seconds = answer.dataset.start - question.dataset.end + this.#delay;
      this.parts.reply.textContent = `${seconds.toFixed(1)} s`;
    }
  }

  #insert(speaker, start) {
    const turn = create("div", `turn ${speaker}`);
    const name = { user: "You", agent: "Agent" }[speaker] ?? "Note";
    turn.append(create("small", "", `${name} · ${clock(start)}`), create("p", ""));
    turn.dataset.start = start;
    const later = [...this.parts.transcript.children].find((other) => other.dataset.start > start);
    return this.parts.transcript.insertBefore(turn, later ?? null);
  }

  on_error(error) {
    if (error.code !== "gated") return super.on_error(error);
    const action = () => {
      this.trigger("select");
      this.messages.status("The cascade is chosen. Start when you are ready.");
    };
    this.messages.show("error", error, { label: "Use the cascade instead", action });
  }

  on_done({ result }) {
    if (result.entry) this.offerDownloads();
    this.reset(result.entry ? "The call has ended. It is kept in History." : "Stopped.");
  }

  on_dropped(message) {
    if (this.#origin !== null) this.offerDownloads();
    super.on_dropped(message);
  }
}

export const mount = (gradio) => new TalkPanel(gradio);
