// The list of files that are transcribed in turn, and of a transcript's versions.

import { create } from "./dom.js";

const STATES = {
  waiting: "Waiting",
  running: "Transcribing…",
  done: "Done",
  failed: "Failed",
  stopped: "Stopped",
  skipped: "Not started",
};

export class Batch {
  items = []; // {name, state, entry, notes, path, body}: a POST of `body` to `path` gives its ticket
  running = null;
  #list;
  #onchoose;

  constructor(list, onchoose) {
    [this.#list, this.#onchoose] = [list, onchoose];
  }

  get several() {
    return this.items.length > 1;
  }

  get next() {
    return this.items.find(({ state }) => state === "waiting");
  }

  get summary() {
    const done = this.items.filter(({ state }) => state === "done").length;
    return `Transcribed ${done} of ${this.items.length}, and kept in History.`;
  }

  add(item) {
    this.items.push({ state: "waiting", notes: [], ...item });
    return this.items.at(-1);
  }

  begin(item) {
    this.running = Object.assign(item, { state: "running", notes: [] });
  }

  end(state, entry) {
    if (this.running) Object.assign(this.running, { state, entry });
    this.running = null;
  }

  stop(entry) {
    this.end("stopped", entry);
    while (this.next) this.next.state = "skipped";
  }

  // `shown` is the id of the entry in the panel.
  draw(shown, idle) {
    const focused = [...this.#list.children].indexOf(document.activeElement);
    this.#list.hidden = !this.several;
    this.#list.replaceChildren(...this.items.map((item) => this.#row(item, shown, idle)));
    this.#list.children[focused]?.focus();
  }

  #row(item, shown, idle) {
    const { name, state, entry, notes } = item;
    const row = Object.assign(create("button", state), { disabled: !idle, onclick: () => this.#onchoose(item) });
    row.title = entry ? "Open it" : "Transcribe it";
    row.ariaCurrent = String(state === "running" || (Boolean(entry) && entry === shown));
    row.append(create("b", "", name), create("span", "", STATES[state]), create("small", "", notes.join(" ")));
    return row;
  }
}
