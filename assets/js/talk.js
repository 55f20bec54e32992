// The Talk tab's panel: a call, with both sides' waveforms and words. speech/server/page/call.py takes its commands.

import { create, takeSpeakers } from "./dom.js";
import { fetchExample, mixer } from "./example.js";
import { watchHold } from "./hold.js";
import { rememberChecked } from "./memory.js";
import { Panel } from "./panel.js";
import { LOST } from "./server.js";
import { Sound, SoundError } from "./sound.js";
import { Turns } from "./turns.js";
import { Waveform } from "./waveform.js";

const FRAME_SECONDS = 0.08;
const REPORTS_PER_READING = 12; // about a second
const RELEASE_MS = 250; // that a turn goes on after the button, for the sound that is still on its way
const UNHEARD = "No words were heard. Keep the button down while you speak.";

let panel = null;
let settings = { commands: true }; // of the column beside it: whether the model takes commands, and the patience

class TalkPanel extends Panel {
  #userWave = new Waveform(this.parts.userWave);
  #agentWave = new Waveform(this.parts.agentWave);
  #turns = new Turns(this.parts.transcript);
  #call = {}; // what belongs to one call: see #start
  #continuable = false; // the call that is shown
  #delay = 0;

  constructor(gradio) {
    super(gradio);
    const { toggle, mute, hold, resume, examples, typing, text, push, echo } = this.parts;
    rememberChecked("talk.echo", echo);
    rememberChecked("talk.push", push);
    toggle.onclick = () => (this.state === "idle" ? this.#start({ microphone: "needed" }) : this.stop());
    resume.onclick = () => this.#start({ microphone: "wanted", continues: this.entry });
    mute.onclick = () => (this.sound.capturing ? this.#mute(!this.#call.muted) : this.#addMicrophone());
    push.onchange = () => {
      this.#setTurnTaking();
      hold.focus();
    };
    watchHold(hold, (held) => this.#hold(held));
    gradio.examples.forEach((question, example) => {
      examples.appendChild(create("button", "", question)).onclick = () => this.#start({ question, example });
    });
    typing.onsubmit = (event) => {
      event.preventDefault();
      if (text.value.length <= gradio.maxTyped) return text.value.trim() && this.#ask(text.value);
      this.on_error({ code: "typed", text: `A typed turn may have at most ${gradio.maxTyped} characters.` });
    };
    // A call that cannot be seen, because another tab was chosen, hangs up.
    const hangUp = () => ["starting", "running"].includes(this.state) && this.stop();
    new ResizeObserver(() => this.root.clientWidth || hangUp()).observe(this.root);
    this.render();
  }

  get #pushes() {
    return Boolean(this.#call.commands && this.parts.push.checked);
  }

  render() {
    const { toggle, mute, hold, resume, typing, pushing, echo } = this.parts;
    const [idle, running] = [this.state === "idle", this.state === "running"];
    const [deaf, muted] = [running && !this.sound?.capturing, running && Boolean(this.#call.muted)];
    toggle.textContent = idle ? "Start talking" : "Stop";
    resume.hidden = !(idle && this.entry && this.#continuable);
    hold.hidden = !running || deaf || !this.#pushes;
    mute.hidden = !hold.hidden || !resume.hidden;
    mute.disabled = !running;
    mute.setAttribute("aria-pressed", muted);
    mute.textContent = deaf ? "Use microphone" : muted ? "Muted" : "Mute";
    typing.hidden = pushing.hidden = !(running ? this.#call : settings).commands;
    echo.disabled = !idle;
    if (!running) return;
    if (deaf) this.messages.status(`The microphone is off.${this.#call.commands ? " Type your turns." : ""}`);
    else if (this.#pushes) this.messages.status("Hold the button or the space bar while you speak.");
    else this.messages.status(muted ? "Muted. You are not heard." : "Listening. Go ahead.");
  }

  // The `microphone` is "needed", "wanted" or left off. The call opens with `question`, which may be the `example`
  // of that index, and `continues` an entry of the history.
  #start(how) {
    if (this.state !== "idle") return;
    this.#call = { ...how, origin: null, delays: [] }; // `origin`: the first frame's time, on the sound's clock
    const prepare = () => this.sound.openPlayer({ live: true }, (report) => this.#played(report));
    takeSpeakers(() => {}, this);
    this.listen({ echoCancellation: this.parts.echo.checked }, prepare);
  }

  async openMicrophone(constraints, prepare) {
    if (this.#call.microphone === "needed") return super.openMicrophone(constraints, prepare);
    this.enter("starting");
    const current = this.watchRun();
    this.messages.clear();
    try {
      this.sound = new Sound();
      if (this.#call.microphone) this.#call.microphone = await this.#tryMicrophone();
      if (current()) await prepare();
    } catch (error) {
      if (current()) this.fail(error instanceof SoundError ? error.message : LOST, "sound");
    }
    return current();
  }

  // Tells whether it is open. The call can do without.
  async #tryMicrophone() {
    const { sound } = this;
    sound.onlost = () => this.state === "running" && this.stop();
    try {
      await sound.openMicrophone({ echoCancellation: this.parts.echo.checked });
      return sound === this.sound;
    } catch (error) {
      this.messages.show("warning", { code: "sound", text: error.message });
      return false;
    }
  }

  async #addMicrophone() {
    const { sampleRate } = this.sound;
    if (!(await this.#tryMicrophone()) || this.sound.capturing) return;
    if (this.sound.sampleRate === sampleRate) return this.#capture();
    this.on_error({ code: "sound", text: "This browser takes a microphone only when a call starts. Start again." });
    this.stop();
  }

  trigger(event) {
    super.trigger(event, { continues: this.#call.continues });
  }

  clear({ model = "", continuable, earlier }) {
    super.clear();
    const { parts } = this;
    this.#continuable = continuable;
    parts.model.textContent = model;
    parts.delay.textContent = parts.reply.textContent = "–";
    this.#turns.clear(earlier);
    for (const wave of [this.#userWave, this.#agentWave]) wave.clear();
  }

  async accept({ commands }) {
    const [call, { sampleRate }] = [this.#call, this.sound];
    call.commands = commands;
    if (commands || call.example === undefined) return;
    this.on_progress({ text: "Preparing the question…" });
    const current = this.watchRun();
    try {
      const question = await fetchExample(call.example, sampleRate);
      [call.addToUser, call.addToAgent] = [mixer(question, sampleRate), mixer(question, sampleRate)];
    } catch (error) {
      if (current()) this.fail(error.message, "example");
    }
  }

  offerDownloads() {
    super.offerDownloads();
    this.render();
  }

  on_progress({ text, fraction }) {
    super.on_progress({ text: this.state === "starting" ? `Not listening yet. ${text}` : text, fraction });
  }

  on_ready({ model }) {
    if (!this.enter("running")) return;
    this.parts.model.textContent = model;
    if (this.#call.microphone) this.#capture();
    this.followSettings(); // they may have changed while the models loaded
    if (this.#call.question && this.#call.commands) this.#ask(this.#call.question);
  }

  followSettings() {
    this.render();
    if (settings.patience >= 0) this.#command("patience", { seconds: settings.patience });
  }

  #command(type, fields) {
    if (this.state === "running" && this.#call.commands) this.socket.send(type, fields);
  }

  // The text stays in its box until it has been sent.
  #ask(question) {
    this.messages.remove("typed");
    if (this.state === "idle") return this.#start({ question });
    if (this.state !== "running") return void (this.#call.question = question);
    this.#command("typed", { text: question });
    if (this.parts.text.value === question) this.parts.text.value = "";
  }

  #capture() {
    this.messages.remove("sound");
    this.sound.capture(({ samples, time }) => this.#send(samples, time));
    this.#setTurnTaking();
  }

  #send(samples, time) {
    this.#call.origin ??= time;
    this.#call.addToUser?.(samples);
    this.#userWave.push(samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0) / 32768);
    this.socket?.sendAudio(samples);
  }

  #mute(muted) {
    this.#call.muted = muted;
    this.sound.muted = muted || this.#pushes;
    this.render();
  }

  #setTurnTaking() {
    if (this.state !== "running" || !this.sound.capturing) return;
    this.#command("push_to_talk", { on: this.#pushes });
    this.#mute(false);
  }

  #hold(held) {
    const call = this.#call;
    if (this.state !== "running" || !this.#pushes) return;
    if (!held) return void (call.release = setTimeout(() => call === this.#call && this.#release(), RELEASE_MS));
    if (call.release) return void (call.release = clearTimeout(call.release)); // a slip of the finger
    this.messages.remove("unheard");
    this.sound.muted = false;
    this.#command("press");
  }

  #release() {
    this.#call.release = null;
    this.#command("release");
    if (this.state === "running") this.#mute(false);
  }

  // Without a microphone, the player is the call's clock.
  #played({ peak, position, time }) {
    const call = this.#call;
    if (this.state === "running" && !this.sound.capturing) {
      this.#send(new Int16Array(FRAME_SECONDS * this.sound.sampleRate), time - FRAME_SECONDS);
    }
    if (call.origin === null) return;
    this.#agentWave.push(peak);
    // The agent's audio has one sample for each of the microphone's, so its position tells the delay.
    call.delays.push(time - call.origin - position + this.sound.outputDelay);
    if (call.delays.length < REPORTS_PER_READING) return;
    this.#delay = call.delays.splice(0).sort((a, b) => a - b)[REPORTS_PER_READING / 2];
    this.parts.delay.textContent = `${Math.round(this.#delay * 1000)} ms`;
  }

  stop() {
    if (this.state !== "running" || this.sound.capturing) return super.stop();
    this.enter("stopping");
    this.messages.progress({ text: "Finishing…" });
    this.closeSound();
    this.endAudio();
  }

  on_audio(samples) {
    this.#call.addToAgent?.(samples); // so that the user hears the question too
    this.sound?.play(samples);
  }

  on_turn(turn) {
    this.#turns.show(turn);
    const wait = this.#turns.lastWait;
    if (wait) this.parts.reply.textContent = `${(wait + this.#delay).toFixed(1)} s`;
  }

  on_unheard() {
    if (this.#pushes) this.messages.show("info", { code: "unheard", text: UNHEARD });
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
    this.entry = result.entry ?? this.#call.continues; // a call that failed to start can be tried again
    if (result.entry) this.offerDownloads();
    this.reset(result.entry ? "The call has ended. It is kept in History." : "Stopped.");
  }

  on_dropped(message) {
    if (this.#call.origin !== null) this.offerDownloads();
    super.on_dropped(message);
  }
}

export const mount = (gradio) => (panel = new TalkPanel(gradio));

export function follow(changed) {
  settings = changed;
  panel?.followSettings();
}
