// What the live panels share: the way from a ticket, which Python issues, to the end of its session.
//
// A subclass has a method `on_TYPE` for each type of message that it wants, and sends its own messages
// with `this.socket.send(type, fields)`.

import { draw } from "./dom.js";
import { Messages } from "./messages.js";
import { BASE, LOST, SILENT, trouble } from "./server.js";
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
const CHECK_MS = 2000;
const SOUND_LOST = "The microphone or the speakers were taken away. Check them, and start again.";

export class Panel {
  sound = null;
  socket = null;
  entry = null; // the id of the history entry that is shown
  #gradio;
  #run = 0; // counts the returns to idle, so that work which was waiting can tell that it is out of date
  #awaitsTicket = false;
  #whenIdle = null;

  constructor(gradio) {
    this.#gradio = gradio;
    const { root, parts } = draw(gradio, `live live-${gradio.panel}`);
    this.root = root;
    this.parts = parts;
    this.messages = new Messages(this.parts);
    this.root.dataset.state = "idle";
    const offered = () => this.#offered(gradio.props.value);
    gradio.watch("value", offered);
    queueMicrotask(offered); // one may have come while the tab was closed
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

  trigger(event, data) {
    this.#gradio.trigger(event, data);
  }

  // For subclasses: bring the controls in line with the state.
  render() {}

  // For subclasses: remove what is shown, since other work takes its place.
  clear(_offer) {
    this.entry = null;
    if (this.parts.downloads) this.parts.downloads.hidden = true;
  }

  // For subclasses: get ready for the session that Python offers.
  async accept(_offer) {}

  // For subclasses: whether the user is asked before other work replaces the running one.
  get precious() {
    return this.state !== "idle";
  }

  // Opens the microphone and runs `prepare`. Tells whether that worked. Call it during a click.
  async openMicrophone(constraints, prepare, sampleRate) {
    if (!this.enter("starting")) return false;
    const current = this.watchRun();
    this.messages.clear();
    this.messages.status("Waiting for the microphone…");
    try {
      this.sound = new Sound(sampleRate);
      this.sound.onlost = () => {
        this.messages.show("error", { code: "sound", text: SOUND_LOST });
        if (this.state !== "stopping") this.stop();
      };
      this.render();
      await this.sound.openMicrophone(constraints);
      if (current()) await prepare?.();
    } catch (error) {
      if (current()) this.fail(error instanceof SoundError ? error.message : LOST, "sound");
    }
    return current();
  }

  // Opens the microphone, and asks Python for a session.
  async listen(constraints, prepare) {
    if (!(await this.openMicrophone(constraints, prepare))) return;
    const current = this.watchRun();
    this.on_progress({ text: "Starting…" });
    this.#awaitsTicket = true;
    this.trigger("submit");
    while (current() && this.#awaitsTicket) {
      await new Promise((resolve) => setTimeout(resolve, CHECK_MS));
      const text = this.#awaitsTicket && (await trouble());
      if (text && text !== SILENT && current() && this.#awaitsTicket) this.fail(text, "dropped");
    }
  }

  async #offered(offer) {
    if (!offer) return;
    if (offer.listens) {
      if (!this.#awaitsTicket) return;
      this.#awaitsTicket = false;
    } else if (this.precious) {
      return offer.error ? this.on_error(offer.error) : this.#askBefore(offer);
    } else {
      this.reset("");
      this.messages.clear();
    }
    if (offer.error) return this.fail(offer.error.text, offer.error.code);
    this.clear(offer);
    if (offer.messages) return this.#showStored(offer);
    this.enter("starting");
    this.on_progress({ text: "Starting…" });
    const current = this.watchRun();
    await this.accept(offer);
    if (current()) this.connect(offer.ticket);
  }

  #askBefore(offer) {
    const action = () => {
      if (this.state === "idle") return this.#offered(offer);
      this.#whenIdle = offer;
      if (this.state !== "stopping") this.stop();
    };
    const text = `The work here is still running. Stop it to ${offer.messages ? "open the other" : "start the new one"}?`;
    this.messages.show("info", { code: "replace", text }, { label: "Stop and go on", action });
  }

  #showStored({ entry, state, messages }) {
    this.entry = entry;
    for (const message of messages) this[`on_${message.type}`](message);
    this.offerDownloads();
    this.messages.status(`Opened from History.${state === "ended early" ? " It ended early." : ""}`);
  }

  connect(ticket, sampleRate = this.sound?.sampleRate ?? CALL_RATE) {
    const receive = (type, message) => {
      return this[`on_${type}`]?.(message);
    };
    this.socket = new Socket("ticket", { ticket }, receive, sampleRate);
  }

  // The Stop button. A model finishes with what it has heard, other work is cancelled, and a second
  // press gives up waiting.
  stop() {
    if (this.state === "stopping" || !this.worthFinishing) return this.reset("Stopped.");
    this.enter("stopping");
    this.messages.progress({ text: "Finishing…" });
    if (!this.sound?.capturing) {
      this.closeSound();
      return this.socket.send("cancel");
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
    this.#awaitsTicket = false;
    this.socket?.close();
    this.socket = null;
    this.closeSound();
    for (const code of ["consent", "stalled"]) this.messages.remove(code);
    this.messages.status(status);
    this.enter("idle");
    const offer = this.#whenIdle;
    this.#whenIdle = null;
    this.#offered(offer);
  }

  closeSound() {
    this.sound?.close();
    this.sound = null;
    this.render();
  }

  offerDownloads() {
    for (const link of this.parts.downloads.children) {
      link.href = `${this.entryUrl}/export/${link.dataset.format}`;
      link.download = "";
    }
    this.parts.downloads.hidden = false;
  }

  on_stored({ entry }) {
    this.entry = entry;
  }

  on_progress(message) {
    if (this.state !== "stopping") this.messages.progress(message);
  }

  on_consent({ text }) {
    this.messages.status("Waiting for your answer.");
    const remedy = { label: "Download it", action: () => this.socket.send("consent") };
    this.messages.show("info", { code: "consent", text }, remedy);
  }

  on_notice(notice) {
    this.messages.show(notice.warning ? "warning" : "info", notice);
  }

  on_error(error) {
    // Under its own code, the refusal of a download would be removed with the question about one.
    this.messages.show("error", error.code === "consent" ? { ...error, code: "download" } : error);
  }

  on_stalled() {
    this.messages.show("warning", { code: "stalled", text: `${SILENT} Waiting for it…` });
  }

  on_recovered() {
    this.messages.remove("stalled");
  }

  on_dropped({ text }) {
    this.fail(text, "dropped");
  }
}
