// One session's WebSocket. speech/server/page/socket.py describes the messages.

import { BASE, LOGGED_OUT, LOST } from "./server.js";
import { CALL_RATE } from "./sound.js";

const MAX_UNSENT_BYTES = 2 ** 20; // some 20 s of audio: the connection is dead, if not yet closed
const STALLED_SECONDS = 4; // without a message. The server sends one every second
const DEAD_SECONDS = 20;
const POLICY_VIOLATION = 1008;

export class Socket {
  #socket;
  #onmessage;
  #silent = 0; // seconds
  #watchdog = setInterval(() => this.#count(), 1000);

  // Starts the job, whose audio has this `rate` both ways.
  // Calls `onmessage(type, message)`. Besides the server's types there are "audio", "stalled", "recovered"
  // and "dropped", which has a `text`.
  constructor(job, options, onmessage, rate = CALL_RATE) {
    this.#onmessage = onmessage;
    this.#socket = new WebSocket(`${BASE.replace(/^http/, "ws")}/socket`);
    this.#socket.onopen = () => this.#socket.send(JSON.stringify({ job, options, rate }));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = ({ code }) => this.#drop(code === POLICY_VIOLATION ? LOGGED_OUT : LOST);
  }

  get open() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  // A sender with a backlog waits while this holds.
  get congested() {
    return this.#socket.bufferedAmount > MAX_UNSENT_BYTES / 2;
  }

  send(type, fields = {}) {
    if (this.open) this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  sendAudio(samples) {
    if (!this.open) return;
    this.#socket.send(samples);
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) this.#drop(LOST);
  }

  // No handler is called after this.
  close() {
    clearInterval(this.#watchdog);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #count() {
    if (++this.#silent === STALLED_SECONDS) this.#onmessage("stalled");
    if (this.#silent === DEAD_SECONDS) this.#drop(LOST);
  }

  #drop(text) {
    this.close();
    this.#onmessage("dropped", { text });
  }

  #receive(data) {
    if (this.#silent >= STALLED_SECONDS) this.#onmessage("recovered");
    this.#silent = 0;
    if (typeof data !== "string") return this.#onmessage("audio", new Int16Array(data));
    const message = JSON.parse(data);
    if (message.type === "done") this.close();
    this.#onmessage(message.type, message);
  }
}

// For a job that needs no panel: it reports to `messages`. Gives its socket, and a promise that tells whether it
// was completed.
export function runJob(job, options, messages, onaudio = (_samples) => {}) {
  let resolve;
  const completed = new Promise((fulfil) => (resolve = fulfil));
  const socket = new Socket(job, options, (type, message) => {
    if (type === "audio") onaudio(message);
    messages.report(type, message, socket);
    if (type !== "done" && type !== "dropped") return;
    messages.removePassing();
    messages.status("");
    resolve(Boolean(message.completed));
  });
  return { socket, completed };
}
