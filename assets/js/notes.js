// The documents that the app keeps as notes, and which of them the next call answers from.

import { create, onFiles } from "./dom.js";
import { recall, remember } from "./memory.js";
import { confirm } from "./question.js";
import { ask } from "./server.js";

const READING_MS = 600_000; // that a long document may take

export class Notes {
  chosen = recall("talk.notes") ?? []; // ids
  added = Promise.resolve(); // once every dropped file is read
  #setup;
  #listed = []; // {id, name}

  constructor(setup, suffixes) {
    this.#setup = setup;
    const { drop, files } = setup.parts;
    files.accept = suffixes.join();
    onFiles(files, drop, (chosen) => this.#addAll(chosen));
  }

  async load() {
    this.#listed = await ask("/call-setup/notes");
    this.choose(this.chosen);
  }

  async select(ids) {
    this.chosen = ids;
    await this.#setup.messages.attempt("lists", () => this.load());
  }

  choose(ids) {
    this.chosen = ids.filter((id) => this.#listed.some((note) => note.id === id));
    const text = "Some of the chosen notes have been removed. Add them again.";
    if (this.chosen.length < ids.length) this.#setup.messages.show("warning", { code: "removed", text });
    remember("talk.notes", this.chosen);
    this.#setup.parts.notes.replaceChildren(...this.#listed.map((note) => this.#row(note)));
    this.#setup.changed();
  }

  #row({ id, name }) {
    const onchange = ({ target }) => this.choose(target.checked ? [...this.chosen, id] : this.#without(id));
    const onclick = () => this.#setup.messages.attempt("notes", () => this.#remove(id, name));
    const box = create("input", { type: "checkbox", checked: this.chosen.includes(id), onchange });
    return create("li", create("label", box, name), create("button.dismiss", { ariaLabel: `Remove ${name}`, onclick }, "×"));
  }

  #without(id) {
    return this.chosen.filter((other) => other !== id);
  }

  #addAll(files) {
    for (const file of files) {
      this.added = this.added.then(async () => {
        this.#setup.messages.progress({ text: `Reading ${file.name}…` });
        await this.#setup.messages.attempt(`notes ${file.name}`, () => this.#add(file));
        this.#setup.messages.status("");
      });
    }
  }

  async #add(file) {
    const { path } = await this.#setup.upload(file);
    const { id, notice } = await ask("/call-setup/notes", { path, name: file.name }, READING_MS);
    this.#setup.messages.remove("removed");
    if (notice) this.#setup.messages.show("info", { code: "encoding", text: notice });
    await this.select([...this.#without(id), id]);
  }

  async #remove(id, name) {
    if (!(await confirm(`Remove the app's copy of “${name}”?`, "Remove"))) return;
    await ask("/call-setup/notes/remove", { id });
    await this.select(this.#without(id));
  }
}
