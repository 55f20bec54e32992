// What the live panels share: the life of one job on the socket, with its sound.
//
// A subclass has a method `on_TYPE` for each type of message that it wants. `Messages.report` shows the others.

import { Component } from "./component.js";
import { Downloads } from "./downloads.js";
import { confirm } from "./question.js";
import { BASE, LOST } from "./server.js";
import { Socket } from "./socket.js";
import { CALL_RATE, Sound, SoundError } from "./sound.js";

// The states, as in the panel's `data-state`, and where each may lead.
const NEXT = {
  idle: ["starting"],
  starting: ["running", "stopping", "idle"],
  running: ["stopping", "idle"],
  stopping: ["idle"],
};
const TAIL_MS = 300; // that the microphone stays open after Stop, for the sound that is still on its way
const SOUND_LOST = "The microphone or the speakers were taken away. Check them, and start again.";

export class LivePanel extends Component {
  sound = null;
  socket = null;
  entry = null; // the id of the history entry that is shown
  downloads = this.parts.downloads && new Downloads(this.parts.downloads, this.messages);
  #run = 0; // counts the returns to idle, so that work which was waiting can tell that it is out of date
  #whenIdle = [];

  constructor(gradio) {
    super(gradio, `live.live-${gradio.panel}`);
    this.root.dataset.state = "idle";
  }

  get state() {
    return this.root.dataset.state;
  }

  get entryUrl() {
    return `${BASE}/history/${this.entry}`;
  }

  // Tells whether the state has changed.
  enter(state) {
    if (!NEXT[this.state].includes(state)) return false;
    this.root.dataset.state = state;
    this.render();
    return true;
  }

  // Gives a function that tells whether the present session is still going on.
  watchRun() {
    const run = this.#run;
    return () => run === this.#run;
  }

  // For subclasses: bring the controls in line with the state.
  render() {}

  // For subclasses: remove what is shown, since other work takes its place.
  clear() {
    this.entry = null;
    this.downloads?.hide();
  }

  // For subclasses: show an entry of the history, which has been opened.
  show(_entry) {}

  // For subclasses: whether the user is asked before other work replaces the running one.
  get confirmBeforeReplace() {
    return this.state !== "idle";
  }

  // Opens the microphone and runs `prepare`. Tells whether that worked. Call it during a click.
  // Without `constraints`, only the speakers are opened.
  async openSound(constraints, prepare, sampleRate) {
    if (!this.enter("starting")) return false;
    const current = this.watchRun();
    this.messages.clear();
    if (constraints) this.messages.status("Waiting for the microphone…");
    try {
      this.sound = new Sound(sampleRate);
      this.sound.onlost = () => {
        this.messages.show("error", { code: "sound", text: SOUND_LOST });
        if (this.state !== "stopping") this.stop();
      };
      this.render();
      if (constraints) await this.sound.openMicrophone(constraints);
      if (current()) await prepare?.();
    } catch (error) {
      if (current()) this.fail(error instanceof SoundError ? error.message : LOST, "sound");
    }
    return current();
  }

  // Ends the running work so that other work can take its place. Tells whether the user has agreed.
  async makeWay() {
    if (this.confirmBeforeReplace) {
      const idle = new Promise((resolve) => this.#whenIdle.push(resolve));
      if (!(await confirm("The work here is still running. Stop it?", "Stop and go on", idle))) return false;
      if (["starting", "running"].includes(this.state)) this.stop();
      await idle;
    }
    this.reset("");
    this.messages.clear();
    return true;
  }

  async open(entry) {
    if (!(await this.makeWay()) || !(await this.form.replace(entry.options))) return;
    this.clear();
    this.entry = entry.id;
    this.downloads?.offer(entry.id, entry.formats);
    this.messages.status(`Opened from History.${entry.state === "ended early" ? " It ended early." : ""}`);
    await this.show(entry);
    this.render();
  }

  // Starts a job. It may be called again within a run: for the next file, or after a dropped connection.
  connect(job, options, sampleRate = this.sound?.sampleRate ?? CALL_RATE) {
    this.enter("starting");
    this.on_progress({ text: "Starting…" });
    this.socket?.close();
    const receive = (type, message) => (`on_${type}` in this ? this[`on_${type}`](message) : this.messages.report(type, message, this.socket));
    this.socket = new Socket(job, options, receive, sampleRate);
  }

  // The Stop button. A model finishes with what it has heard, other work is cancelled, and a second
  // press gives up waiting. `ending` is what a job without a microphone is told.
  stop(ending = "cancel") {
    if (this.state === "stopping" || !this.worthFinishing) return this.reset("Stopped.");
    this.enter("stopping");
    this.messages.progress({ text: "Finishing…" });
    if (!this.sound?.capturing) {
      this.closeSound();
      return this.socket.send(ending);
    }
    const current = this.watchRun();
    const end = () => {
      this.closeSound();
      this.endAudio();
    };
    setTimeout(() => current() && end(), TAIL_MS);
  }

  get worthFinishing() {
    return this.socket?.open;
  }

  endAudio() {
    this.socket.send("end");
  }

  fail(text, code) {
    this.on_error({ text, code });
    this.reset("Stopped.");
  }

  reset(status) {
    this.#run++;
    this.socket?.close();
    this.socket = null;
    this.closeSound();
    this.messages.removePassing();
    this.messages.status(status);
    this.enter("idle");
    for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  closeSound() {
    this.sound?.close();
    this.sound = null;
    this.render();
  }

  on_stored({ entry }) {
    this.entry = entry;
  }

  on_progress(message) {
    if (this.state !== "stopping") this.messages.progress(message);
  }

  on_notice(notice) {
    this.messages.report("notice", notice);
  }

  on_error(error) {
    this.messages.show("error", error);
  }

  on_done({ completed }) {
    this.reset(completed ? "Done." : "Stopped.");
  }

  on_dropped({ text }) {
    this.fail(text, "dropped");
  }
}
