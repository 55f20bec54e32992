// The documents that the app keeps as notes, and which of them the next call answers from.

import { create } from "./dom.js";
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
    files.onchange = () => {
      this.#addAll([...files.files]);
      files.value = "";
    };
    drop.ondragover = (event) => event.preventDefault();
    drop.ondrop = (event) => {
      event.preventDefault();
      this.#addAll([...event.dataTransfer.files]);
    };
  }

  async load() {
    this.#listed = await ask("/call-setup/notes");
    this.choose(this.chosen);
  }

  async select(ids) {
    this.chosen = ids;
    await this.#setup.attempt("lists", () => this.load());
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
    const [row, label] = [create("li", ""), create("label", "", name)];
    const box = Object.assign(create("input", ""), { type: "checkbox", checked: this.chosen.includes(id) });
    box.onchange = () => this.choose(box.checked ? [...this.chosen, id] : this.#without(id));
    const remove = Object.assign(create("button", "dismiss", "×"), { ariaLabel: `Remove ${name}` });
    remove.onclick = () => this.#setup.attempt("notes", () => this.#remove(id, name));
    label.prepend(box);
    row.append(label, remove);
    return row;
  }

  #without(id) {
    return this.chosen.filter((other) => other !== id);
  }

  #addAll(files) {
    for (const file of files) {
      this.added = this.added.then(async () => {
        this.#setup.messages.progress({ text: `Reading ${file.name}…` });
        await this.#setup.attempt(`notes ${file.name}`, () => this.#add(file));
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
