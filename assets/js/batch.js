// The list of files that are transcribed in turn, and of a transcript's versions. It outlives a reload.

import { create } from "./dom.js";
import { inTab } from "./memory.js";

const STATES = {
  waiting: "Waiting",
  running: "Transcribing…",
  done: "Done",
  empty: "No speech",
  partial: "Only its start",
  failed: "Failed",
  stopped: "Stopped",
  skipped: "Not started",
  earlier: "The first version",
};

export class Batch {
  items = inTab.recall("batch") ?? []; // {name, state, entry, notes, job, options}, and a `file` until the next reload
  running = null;
  #list;
  #onchoose;

  constructor(list, onchoose) {
    [this.#list, this.#onchoose] = [list, onchoose];
    for (const item of this.items) if (item.state === "running") Object.assign(item, { state: "waiting", entry: null });
  }

  get several() {
    return this.items.length > 1;
  }

  get next() {
    return this.items.find(({ state }) => state === "waiting");
  }

  get files() {
    return this.items.filter(({ job }) => job === "transcribe");
  }

  get summary() {
    const done = this.files.filter(({ state }) => state === "done").length;
    return `Transcribed ${done} of ${this.files.length}${done ? ", and kept in History" : ""}.`;
  }

  add(item) {
    this.items.push({ ...item, state: item.state ?? "waiting", notes: [] });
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
    inTab.remember("batch", this.items.map((item) => ({ ...item, file: undefined })));
    const focused = [...this.#list.children].indexOf(document.activeElement);
    this.#list.hidden = !this.several;
    this.#list.replaceChildren(...this.items.map((item) => this.#row(item, shown, idle)));
    this.#list.children[focused]?.focus();
  }

  #row(item, shown, idle) {
    const { name, state, entry, notes } = item;
    const ariaCurrent = String(state === "running" || (Boolean(entry) && entry === shown));
    const button = { ariaCurrent, title: entry ? "Open it" : "Transcribe it", disabled: !idle, onclick: () => this.#onchoose(item) };
    return create(`button.${state}`, button, create("b", name), create("span", STATES[state]), create("small", notes.join(" ")));
  }
}
