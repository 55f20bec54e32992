// The Talk tab's panel: a call, with both sides' words. speech/server/page/call.py takes its commands.

import { CallMeters } from "./call_meters.js";
import { create, takeSpeakers } from "./dom.js";
import { watchHold } from "./hold.js";
import { LivePanel } from "./live.js";
import { recall, remember, rememberChecked } from "./memory.js";
import { confirm } from "./question.js";
import { ask, LOST, trouble } from "./server.js";
import { mounted } from "./tabs.js";
import { Turns } from "./turns.js";

const FRAME_SECONDS = 0.08;
const RELEASE_MS = 250; // that a turn goes on after the button, for the sound that is still on its way
const RETRY_MS = 1000;
const RECONNECT_MS = 120_000; // after which a dropped call is given up. It can still be continued by hand
const UNHEARD = "No words were heard. Keep the button down while you speak.";
const RECONNECTING = "The connection to the app was lost. You are not heard until the call goes on.";
const NEW_CALL = "The chosen model cannot continue this call, which stays in History. Start a new one?";

class TalkPanel extends LivePanel {
  #turns = new Turns(this.parts.transcript);
  #meters = new CallMeters(this.parts);
  #call = {}; // what belongs to one call: see #start
  #turnBased = true; // the chosen model
  #shown = { resumable: false, hasTokens: false }; // the call in the transcript
  #unsent = []; // typed turns that have not come back as turns yet

  constructor(gradio) {
    super(gradio);
    const { toggle, mute, hold, resume, examples, typing, text, push, echo } = this.parts;
    rememberChecked("talk.echo", echo);
    rememberChecked("talk.push", push);
    toggle.onclick = () => (this.state === "idle" ? this.#start("needed") : this.stop());
    resume.onclick = () => this.#start("wanted", this.entry);
    mute.onclick = () => (this.sound.capturing ? this.#mute(!this.#call.muted) : this.#addMicrophone());
    push.onchange = () => {
      this.#setTurnTaking();
      hold.focus();
    };
    watchHold(hold, (held) => this.#hold(held), text);
    for (const question of gradio.examples) {
      examples.append(create("button", { onclick: () => this.state === "idle" && this.#ask(question) }, question));
    }
    text.value = recall("talk.typed") ?? "";
    text.oninput = () => this.#keepTyped();
    typing.onsubmit = (event) => {
      event.preventDefault();
      if (text.value.length <= gradio.maxTyped) return text.value.trim() && this.#askTyped();
      this.on_error({ code: "typed", text: `A typed turn may have at most ${gradio.maxTyped} characters.` });
    };
    this.render();
  }

  get #pushes() {
    return Boolean(this.#call.turnBased && this.parts.push.checked);
  }

  get #continuable() {
    return Boolean(this.entry && this.#shown.resumable && (this.#turnBased || this.#shown.hasTokens));
  }

  // What the app has said of the present settings.
  expect({ turnBased, voiceWarning }) {
    this.#turnBased = turnBased;
    if (voiceWarning) this.messages.show("info", { code: "voice", text: voiceWarning });
    else this.messages.remove("voice");
    this.render();
  }

  // A call that cannot be seen hangs up.
  onHide() {
    if (["starting", "running"].includes(this.state)) this.stop();
  }

  onForm({ patience }) {
    if (patience >= 0 && patience !== this.#call.patience && this.#call.ready && this.#call.turnBased) {
      this.socket.send("patience", { seconds: (this.#call.patience = patience) });
    }
  }

  render() {
    const { toggle, mute, hold, resume, pushing, echo } = this.parts;
    const [idle, running] = [this.state === "idle", this.state === "running"];
    const [deaf, muted] = [running && !this.sound?.capturing, running && Boolean(this.#call.muted)];
    toggle.textContent = idle ? "Start talking" : "Stop";
    resume.hidden = !(idle && this.#continuable);
    hold.hidden = !running || deaf || !this.#pushes;
    mute.hidden = !hold.hidden || !resume.hidden;
    mute.disabled = !running;
    mute.setAttribute("aria-pressed", String(muted));
    mute.textContent = deaf ? "Use microphone" : muted ? "Muted" : "Mute";
    pushing.hidden = !(running ? this.#call.turnBased : this.#turnBased);
    echo.disabled = !idle;
    if (!running || !this.#call.ready) return;
    if (deaf) this.messages.status("The microphone is off. Type your turns.");
    else if (this.#pushes) this.messages.status("Hold the button or the space bar while you speak.");
    else this.messages.status(muted ? "Muted. You are not heard." : "Listening. Go ahead.");
  }

  // Starting and ending

  // The `microphone` is "needed", "wanted" or left off. The call `continues` an entry of the history.
  async #start(microphone, continues = null) {
    if (this.state !== "idle") return;
    const call = (this.#call = { microphone, kept: continues, options: {} });
    takeSpeakers(() => {}, this);
    const prepare = async () => {
      if (microphone === "wanted") call.microphone = await this.#tryMicrophone();
      if (call !== this.#call) return;
      await this.sound.openPlayer({ live: true }, (report) => this.#played(report));
      call.options = await (await mounted("call_setup")).options();
    };
    if (await this.openSound(microphone === "needed" && { echoCancellation: this.parts.echo.checked }, prepare)) this.#connect();
  }

  #connect() {
    this.connect("talk", { ...this.#call.options, continues: this.#call.kept });
  }

  on_accepted({ turnBased, resumable, earlier }) {
    Object.assign(this.#call, { turnBased, resumable, earlier });
  }

  on_stored({ entry }) {
    this.#call.entry = entry;
  }

  on_progress({ text, fraction = null }) {
    if (this.#call.ready && this.state === "stopping") return this.messages.progress({ text, fraction });
    super.on_progress({ text: this.#call.ready ? text : `Not listening yet. ${text}`, fraction });
  }

  // Until now, the last call has stayed on the screen.
  on_ready({ model }) {
    const call = this.#call;
    const goesOn = this.state === "running";
    if (!goesOn && !this.enter("running")) return;
    this.clear();
    this.#turns.clear(call.earlier);
    this.#meters.clear(goesOn);
    this.#shown = { resumable: call.resumable, hasTokens: !call.turnBased };
    Object.assign(call, { ready: true, kept: call.entry, patience: call.options.patience, giveUpAt: null });
    this.parts.model.textContent = model;
    this.messages.remove("dropped");
    if (call.microphone && !this.sound.capturing) this.#capture();
    else this.#setTurnTaking();
    this.onForm(this.form.values); // they may have changed while the models loaded
    for (const text of this.#unsent) this.socket.send("typed", { text });
    this.render();
  }

  stop() {
    if (!this.#call.ready && this.state === "running") this.reset("Stopped.");
    else super.stop(this.#call.ready ? "end" : "cancel");
  }

  on_done(message) {
    const { result } = message;
    if (this.#call.ready && !result.entry) this.#call.kept = null;
    this.reset(this.#call.ready && result.entry ? "The call has ended. It is kept in History." : "Stopped.");
  }

  async on_dropped(message) {
    const call = this.#call;
    call.giveUpAt ??= Date.now() + RECONNECT_MS;
    if (this.state !== "running" || !call.resumable || message.text !== LOST) return super.on_dropped(message);
    call.ready = false;
    this.#turns.thinking = false;
    this.messages.show("warning", { code: "dropped", text: RECONNECTING, passing: true });
    this.messages.progress({ text: "Reconnecting…" });
    const current = this.watchRun();
    while (current() && Date.now() < call.giveUpAt) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      if (!(await trouble()) && current()) return this.#connect();
    }
    if (current()) super.on_dropped(message);
  }

  reset(status) {
    const { kept } = this.#call;
    this.#call = {};
    this.#turns.thinking = false;
    this.#takeBack(this.#unsent);
    if (kept) this.#offer((this.entry = kept));
    super.reset(status);
  }

  async #offer(entry) {
    const { formats } = await ask(`/history/${entry}`).catch(() => ({ formats: ["txt", "wav"] }));
    if (entry === this.entry) this.downloads.offer(entry, formats);
  }

  async show({ id, settings }) {
    const setup = await mounted("call_setup");
    await setup.messages.attempt("stored", async () => {
      const { turns, notes, hasTokens } = await ask(`/calls/${id}`);
      this.#shown = { resumable: true, hasTokens };
      this.parts.model.textContent = settings.model ?? "";
      this.#meters.clear();
      this.#turns.clear();
      for (const turn of turns) this.#turns.show(turn);
      await setup.notes.select(notes);
    });
  }

  on_error(error) {
    if (error.code !== "gated") return super.on_error(error);
    const action = async () => {
      await this.form.set({ model: "cascade" });
      this.messages.status("The light model is chosen. Start when you are ready.");
    };
    this.messages.show("error", error, { label: "Use the light model instead", action });
  }

  // Typed turns

  // They go on with the call that is shown.
  async #askTyped() {
    const shown = this.state === "idle" ? this.entry : null;
    if (shown && !this.#continuable && !(await confirm(NEW_CALL, "Start a new call"))) return;
    if (this.state === "stopping") return;
    const question = this.parts.text.value.trim();
    this.parts.text.value = "";
    this.#ask(question, this.#continuable ? shown : null);
  }

  #ask(text, continues = null) {
    this.messages.remove("typed");
    this.#setUnsent([...this.#unsent, text]);
    if (this.#call.ready) this.socket.send("typed", { text });
    this.#start(null, continues);
  }

  #setUnsent(texts) {
    this.#turns.unsent = this.#unsent = texts;
    this.#keepTyped();
  }

  #keepTyped() {
    remember("talk.typed", [...this.#unsent, this.parts.text.value].join(" ").trim() || null);
  }

  // Into the box.
  #takeBack(texts) {
    if (texts.length) this.parts.text.value = [...texts, this.parts.text.value].join(" ").trim();
    this.#setUnsent(this.#unsent.filter((text) => !texts.includes(text)));
  }

  on_refused({ text }) {
    this.#takeBack([text]);
  }

  on_turn(turn) {
    if (turn.speaker === "user" && turn.text === this.#unsent[0]) this.#setUnsent(this.#unsent.slice(1));
    this.#turns.show(turn);
    const wait = this.#turns.lastWait;
    if (wait) this.#meters.answered(wait);
  }

  on_thinking({ on }) {
    this.#turns.thinking = on;
  }

  // Sound

  // Tells whether it is open. The call can do without.
  async #tryMicrophone() {
    const { sound } = this;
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

  #capture() {
    this.messages.remove("sound");
    this.sound.capture(({ samples, time }) => this.#send(samples, time));
    this.#setTurnTaking();
  }

  #send(samples, time) {
    if (!this.#call.ready) return;
    this.#meters.sent(samples, time);
    this.socket.sendAudio(samples);
  }

  #mute(muted) {
    this.#call.muted = muted;
    this.sound.muted = muted || this.#pushes;
    this.render();
  }

  #setTurnTaking() {
    if (this.state !== "running" || !this.sound.capturing) return;
    if (this.#call.turnBased) this.socket.send("push_to_talk", { on: this.#pushes });
    this.#mute(Boolean(this.#call.muted));
  }

  #hold(held) {
    const call = this.#call;
    if (this.state !== "running" || !this.#pushes) return;
    if (!held) return void (call.release = setTimeout(() => call === this.#call && this.#release(), RELEASE_MS));
    if (call.release) return void (call.release = clearTimeout(call.release)); // a slip of the finger
    this.messages.remove("unheard");
    this.sound.muted = false;
    this.socket.send("press");
  }

  #release() {
    this.#call.release = null;
    if (this.state !== "running") return;
    this.socket.send("release");
    this.#mute(Boolean(this.#call.muted));
  }

  on_unheard() {
    if (this.#pushes) this.messages.show("info", { code: "unheard", text: UNHEARD, passing: true });
  }

  // Without a microphone, the player is the call's clock.
  #played(report) {
    if (this.state === "running" && !this.sound.capturing) {
      this.#send(new Int16Array(FRAME_SECONDS * this.sound.sampleRate), report.time - FRAME_SECONDS);
    }
    this.#meters.played(report, this.sound.outputDelay);
  }

  on_audio(samples) {
    if (!this.sound) return;
    this.#meters.received(samples.length / this.sound.sampleRate);
    this.sound.play(samples);
  }
}

export const mount = (gradio) => new TalkPanel(gradio);
