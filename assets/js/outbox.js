// Edits on their way to the app. Each is kept, also through a reload, until it has been saved.
// An edit gives a whole new value, such as a line's text, so sending it twice does no harm.

import { inTab } from "./memory.js";
import { RequestError } from "./server.js";

const RETRY_MS = 2000;
const REFUSALS = [400, 409]; // sending it again would not help

export class Outbox {
  #edits; // {entry, correction, trouble, refused}. The last is the refusal's status
  #keep;
  #save;
  #onchange;
  #sending = Promise.resolve();
  #timer;

  // `save(entry, correction)` gives the app's answer. Calls `onchange(entry, answer)`, with no answer after a failure.
  constructor(name, save, onchange, memory = inTab) {
    [this.#edits, this.#save, this.#onchange] = [memory.recall(name) ?? [], save, onchange];
    this.#keep = () => memory.remember(name, this.#edits.length ? this.#edits : null);
    this.flush();
  }

  get failed() {
    return this.#edits.filter(({ trouble }) => trouble);
  }

  of(entry) {
    return this.#edits.filter((edit) => edit.entry === entry);
  }

  // Empty if all edits of the entry are saved.
  status(entry) {
    return this.of(entry).some(({ trouble }) => trouble) ? "Not saved" : this.of(entry).length ? "Saving…" : "";
  }

  // It replaces an earlier edit of the same thing. `delay` waits for further keys.
  add(entry, correction, delay = 0) {
    const same = ({ correction: { type, line, old } }) => type === correction.type && line === correction.line && old === correction.old;
    const outdated = this.of(entry).find(same);
    this.#edits.push({ entry, correction });
    this.remove(outdated);
    this.#flushAfter(delay);
  }

  remove(...edits) {
    this.#edits = this.#edits.filter((edit) => !edits.includes(edit));
    this.#keep();
  }

  // Resolves when each edit has been tried.
  flush() {
    return (this.#sending = this.#sending.then(() => this.#send()));
  }

  #flushAfter(delay) {
    clearTimeout(this.#timer);
    if (delay) this.#timer = setTimeout(() => this.flush(), delay);
    else this.flush();
  }

  async #send() {
    for (const edit of this.#edits.filter(({ refused }) => !refused)) {
      const answer = await this.#save(edit.entry, edit.correction).catch((error) => error);
      if (!(answer instanceof RequestError)) {
        this.remove(edit);
        this.#onchange(edit.entry, answer);
        continue;
      }
      Object.assign(edit, { trouble: answer.message, refused: REFUSALS.find((status) => status === answer.status) });
      this.#onchange(edit.entry);
      if (!edit.refused) return this.#flushAfter(RETRY_MS);
    }
  }
}
