// Edits on their way to the app. Each is kept, also through a reload, until it has been saved.
// It names a line's whole text or speaker, or a speaker's new name, so sending it twice does no harm.

import { RequestError } from "./server.js";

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
  #save;
  #onchange;
  #sending = Promise.resolve();
  #retry;

  // `save(entry, correction)` gives the app's answer. Calls `onchange(entry, answer)`, with nothing after a failure.
  constructor(save, onchange) {
    [this.#save, this.#onchange] = [save, onchange];
    this.flush();
  }

  get failed() {
    return this.#edits.filter(({ trouble }) => trouble);
  }

  of(entry) {
    return this.#edits.filter((edit) => edit.entry === entry);
  }

  add(entry, correction) {
    const same = ({ correction: { type, line, old } }) => type === correction.type && line === correction.line && old === correction.old;
    const outdated = this.of(entry).find(same);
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
      const answer = await this.#save(edit.entry, edit.correction).catch((error) => error);
      if (!(answer instanceof RequestError)) {
        this.remove(edit);
        this.#onchange(edit.entry, answer);
        continue;
      }
      Object.assign(edit, { trouble: answer.message, refused: answer.status === BAD_REQUEST });
      this.#onchange();
      if (edit.refused) continue;
      this.#retry = setTimeout(() => this.flush(), RETRY_MS);
      return;
    }
  }
}
