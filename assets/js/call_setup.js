// The settings of the next call that Gradio does not draw: notes, personas, the voice's sample and the prompt's room.
// speech/server/page/call_setup.py answers it.

import { Component } from "./component.js";
import { recall, remember } from "./memory.js";
import { Notes } from "./notes.js";
import { Personas } from "./personas.js";
import { ask } from "./server.js";
import { runJob } from "./socket.js";
import { CALL_RATE } from "./sound.js";
import { mounted } from "./tabs.js";
import { setSource } from "./wav.js";

const SETTLE_MS = 150; // after the last change, before the app is asked
const MAX_PREFERENCES = 12;
const percent = (share) => `${Math.floor(100 * share)}%`;

class CallSetup extends Component {
  notes;
  #personas;
  // The voices that the user has chosen, the latest first. One that the model or the language rules out comes
  // back with them.
  #preferences = recall("talk.voices") ?? [];
  #voice; // the form's, as this script last saw or set it
  #timer;
  #changes = 0;
  #described = Promise.resolve();

  constructor(gradio) {
    super(gradio);
    this.notes = new Notes(this, gradio.suffixes);
    this.#personas = new Personas(this, gradio.persona);
    this.parts.hear.onclick = () => this.#playSample(gradio.sampleSeconds);
  }

  // For a call or a persona.
  async options() {
    await this.notes.added;
    await this.form.read();
    await (this.#timer ? this.#describeNow() : this.#described);
    return { ...(await this.form.read()), notes: this.notes.chosen };
  }

  onShow() {
    this.messages.attempt("lists", () => Promise.all([this.notes.load(), this.#personas.load()]));
    this.changed();
  }

  onForm({ voice, language }) {
    // The user may have chosen another before this script came. A recalled one needs a preference if there is none.
    this.#voice ??= (this.#preferences.length && this.form.recalled.voice) || "";
    if (voice !== this.#voice) this.prefer(voice, language);
    this.#voice = voice;
    this.changed();
  }

  // Without a voice, the default speaks.
  prefer(voice, language) {
    const others = this.#preferences.filter((preference) => preference.voice !== voice);
    this.#preferences = [{ voice: voice ?? "", language: language ?? "" }, ...others].slice(0, MAX_PREFERENCES);
    remember("talk.voices", this.#preferences);
    this.changed();
  }

  changed() {
    this.#changes++;
    this.#personas.follow();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#describeNow(), SETTLE_MS);
  }

  #describeNow() {
    this.#timer = clearTimeout(this.#timer);
    return (this.#described = this.#describe());
  }

  // A request that fails is not reported here: the call itself says what is wrong with its settings.
  async #describe() {
    const values = await this.form.read();
    const changes = this.#changes;
    const body = { ...values, notes: this.notes.chosen, preferences: this.#preferences };
    const setup = await ask("/call-setup", body).catch(() => null);
    if (!setup || changes !== this.#changes) return;
    const { hear, room, meter, roomText, held } = this.parts;
    hear.hidden = !setup.canHear;
    room.hidden = setup.roomUsed === undefined;
    meter.value = setup.roomUsed ?? 0;
    roomText.textContent = `Voice and instructions take ${percent(setup.roomUsed)} of the prompt's room.`;
    if (setup.roomUsed > 1) roomText.append(" They will fade in a long call.");
    held.hidden = room.hidden || !this.notes.chosen.length;
    const share = setup.notesHeld < 1 ? `the first ${Math.min(100 * setup.notesHeld, 99).toPrecision(2)}%` : "all";
    held.textContent = `The prompt holds ${setup.notesHeld ? share : "none"} of the notes.`;
    mounted("talk").then((panel) => panel.expect(setup));
    if (setup.voice !== values.voice) await this.form.set({ voice: (this.#voice = setup.voice) });
  }

  // It is played once it is whole, since a large model may make it slower than it sounds.
  async #playSample(seconds) {
    const { hear, sample } = this.parts;
    const frames = [];
    let samples = 0;
    hear.disabled = true;
    this.messages.clear();
    this.messages.progress({ text: "Preparing the voice…" });
    const { socket, completed } = runJob("hear_call_voice", await this.options(), this.messages, (frame) => {
      frames.push(frame);
      if ((samples += frame.length) >= seconds * CALL_RATE) socket.send("cancel");
    });
    await completed;
    hear.disabled = false;
    if (samples) setSource(sample, frames, CALL_RATE).play().catch(() => {}); // another sound came first
  }
}

export const mount = (gradio) => new CallSetup(gradio);
