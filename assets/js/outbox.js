// Edits of lines on their way to the app. Each is kept, also through a reload, until it has been saved.
// It names its line's whole text or speaker, so sending it twice does no harm.

import { ask } from "./server.js";

const KEY = "antiphon.unsaved";
const RETRY_MS = 2000;
const BAD_REQUEST = 400; // sending it again would not help

// For this tab of the browser. Its storage may be full, or barred to a page in a frame.
export function stored(key, value) {
  try {
    if (value === undefined) return JSON.parse(sessionStorage.getItem(key));
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    return null;
  }
}

export class Outbox {
  #edits = stored(KEY) ?? []; // {entry, correction, trouble, refused}
  #onchange;
  #sending = Promise.resolve();
  #retry;

  // Calls `onchange(entry, the transcript as it is now stored)`, and with no arguments after a failure.
  constructor(onchange) {
    this.#onchange = onchange;
    this.flush();
  }

  get failed() {
    return this.#edits.filter(({ trouble }) => trouble);
  }

  of(entry) {
    return this.#edits.filter((edit) => edit.entry === entry);
  }

  add(entry, correction) {
    const outdated = this.of(entry).find(({ correction: { type, line } }) => type === correction.type && line === correction.line);
    this.#edits.push({ entry, correction });
    this.remove(outdated);
    this.flush();
  }

  remove(...edits) {
    this.#edits = this.#edits.filter((edit) => !edits.includes(edit));
    stored(KEY, this.#edits);
  }

  // Resolves when each edit has been tried.
  flush() {
    return (this.#sending = this.#sending.then(() => this.#send()));
  }

  async #send() {
    clearTimeout(this.#retry);
    for (const edit of this.#edits.filter(({ refused }) => !refused)) {
      const answer = await ask(`/transcripts/${edit.entry}/correct`, edit.correction, 15_000).catch((error) => error);
      if (!(answer instanceof Error)) {
        this.remove(edit);
        this.#onchange(edit.entry, answer);
        continue;
      }
      Object.assign(edit, { trouble: answer.message, refused: answer.status === BAD_REQUEST });
      this.#onchange();
      if (!edit.refused) return (this.#retry = setTimeout(() => this.flush(), RETRY_MS));
    }
  }
}
