// What the live panels share: the way from a ticket, which Python issues, to the end of its session.
//
// The panel's `data-state` is "idle", "starting", "running" or "stopping". A subclass has a method
// `on_TYPE` for each type of message that it wants.

import { create } from "./dom.js";
import { Messages } from "./messages.js";
import { Socket } from "./socket.js";
import { CALL_RATE, Sound, SoundError } from "./sound.js";

const TICKET_TIMEOUT_MS = 60_000;
const DROPPED = "The connection to the app was lost. Check that it is still running, and start again.";
const SOUND_LOST = "The microphone or the speakers were taken away. Check them, and start again.";

export class Panel {
  sound = null;
  socket = null;
  entryUrl = null; // of the history entry that the session writes
  #gradio;
  #ticketTimer = null; // runs while the microphone is open and waits for its session

  constructor(gradio) {
    this.#gradio = gradio;
    // Gradio redraws its own element whenever a value changes, so the panel stands beside it.
    this.root = create("section", `live live-${gradio.props.panel}`);
    this.root.innerHTML = gradio.props.markup;
    gradio.element.after(this.root);
    const parts = this.root.querySelectorAll("[data-part]");
    this.parts = Object.fromEntries([...parts].map((part) => [part.dataset.part, part]));
    this.messages = new Messages(this.parts);
    this.root.dataset.state = "idle";
    gradio.watch("value", () => this.#offered(gradio.props.value));
  }

  get state() {
    return this.root.dataset.state;
  }

  enter(state) {
    this.root.dataset.state = state;
    this.render();
  }

  // Subclasses bring their controls in line with the state here.
  render() {}

  trigger(event, data) {
    this.#gradio.trigger(event, data);
  }

  // Opens the microphone, runs `prepare`, and asks Python for a session. Call it during a click.
  async requestWithMicrophone(constraints, prepare) {
    this.messages.clear();
    this.messages.status("Waiting for the microphone…");
    this.enter("starting");
    let sound = null;
    try {
      sound = this.sound = new Sound();
      sound.onlost = () => {
        this.messages.show("error", { code: "sound", text: SOUND_LOST });
        this.stop("end");
      };
      await sound.openMicrophone(constraints);
      if (this.sound === sound) await prepare?.();
    } catch (error) {
      if (this.sound === sound) this.fail(error instanceof SoundError ? error.message : DROPPED, "sound");
      return;
    }
    if (this.sound !== sound) return; // stopped meanwhile
    this.messages.progress({ text: "Starting…" });
    this.#ticketTimer = setTimeout(() => this.fail(DROPPED, "dropped"), TICKET_TIMEOUT_MS);
    this.trigger("submit");
  }

  // Subclasses get ready here for a session that Python offers.
  async accept() {}

  async #offered(offer) {
    if (!offer || (offer.listens && this.#ticketTimer === null)) return;
    this.#disconnect();
    this.messages.clear();
    if (offer.error) return this.fail(offer.error.text, offer.error.code);
    await this.accept(offer);
    if (offer.ticket !== this.#gradio.props.value.ticket) return; // a newer one came meanwhile
    this.entryUrl = null;
    if (this.parts.downloads) this.parts.downloads.hidden = true;
    this.messages.progress({ text: "Starting…" });
    this.enter("starting");
    const receive = (type, message) => this[`on_${type}`]?.(message);
    const sessionUrl = `${this.#gradio.base}/sessions/${offer.ticket}`;
    this.socket = new Socket(sessionUrl, this.sound?.sampleRate ?? CALL_RATE, receive);
  }

  // "end" lets the model finish with what it has heard, and "cancel" does not.
  stop(how) {
    this.closeSound();
    if (!this.socket?.open || this.state === "stopping") return this.reset("Stopped.");
    this.socket.send(how);
    this.messages.progress({ text: "Finishing…" });
    this.enter("stopping");
  }

  fail(text, code) {
    this.on_error({ text, code });
    this.reset("Stopped.");
  }

  reset(status) {
    this.#disconnect();
    this.closeSound();
    this.messages.remove("consent");
    this.messages.status(status);
    this.enter("idle");
  }

  #disconnect() {
    clearTimeout(this.#ticketTimer);
    this.socket?.close();
    this.socket = this.#ticketTimer = null;
  }

  closeSound() {
    this.sound?.close();
    this.sound = null;
  }

  offerDownloads() {
    for (const link of this.parts.downloads.children) {
      link.href = `${this.entryUrl}/export/${link.dataset.format}`;
      link.download = "";
    }
    this.parts.downloads.hidden = false;
  }

  on_stored({ entry }) {
    this.entryUrl = `${this.#gradio.base}/history/${entry}`;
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
    this.messages.show("error", error);
  }

  on_dropped() {
    this.fail(DROPPED, "dropped");
  }
}
