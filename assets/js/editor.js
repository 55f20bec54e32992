// Correcting a stored transcript: its lines' text and speakers, the speakers' names, and undoing any of it.

import { create } from "./dom.js";
import { Finder } from "./finder.js";
import { Outbox } from "./outbox.js";
import { ask } from "./server.js";

const QUOTED_CHARACTERS = 200;

export class Editor {
  #parts;
  #lines;
  #messages;
  #finder;
  #outbox = new Outbox((entry, transcript) => this.#saved(entry, transcript));
  #entry = null;
  #stored = null; // the app's latest answer: {lines, revision}
  #earlier = []; // the revisions that Undo goes back to
  #latest = Promise.resolve(); // the last call of `#correct`

  constructor(parts, lines, messages) {
    [this.#parts, this.#lines, this.#messages] = [parts, lines, messages];
    this.#finder = new Finder(parts, lines, (correction) => this.#correct(correction));
    lines.onedit = (correction) => {
      this.#outbox.add(this.#entry, correction);
      this.#show();
    };
    parts.undo.onclick = () => this.#undo();
    parts.downloads.onclick = (event) => this.#downloadWhenSaved(event);
    document.addEventListener("visibilitychange", () => lines.commit());
    window.addEventListener("beforeunload", (event) => {
      lines.commit();
      if (this.#outbox.failed.length) event.preventDefault();
    });
  }

  open(entry, transcript) {
    [this.#entry, this.#stored, this.#earlier] = [entry, transcript, []];
    this.#parts.tools.hidden = false;
    this.#show();
    this.#lines.editable = true;
    this.#finder.refresh(entry);
  }

  close() {
    this.#lines.commit();
    this.#entry = this.#stored = null;
    this.#parts.tools.hidden = this.#parts.people.hidden = true;
    this.#parts.saving.textContent = "";
    this.#finder.refresh(null);
  }

  #saved(entry, transcript, undone = false) {
    if (entry && entry === this.#entry && transcript.revision > this.#stored.revision) {
      if (!undone) this.#earlier.push(this.#stored.revision);
      this.#stored = transcript;
      this.#finder.refresh(entry);
    }
    this.#show();
  }

  #show() {
    this.#showFailures();
    if (!this.#entry) return;
    const [lines, edits] = [[...this.#stored.lines], this.#outbox.of(this.#entry)];
    for (const { correction, trouble } of edits) {
      const { type, line } = correction;
      lines[line] = { ...lines[line], [type]: correction[type], unsaved: trouble };
    }
    this.#lines.replace(lines);
    this.#showSpeakers();
    const waiting = edits.some(({ trouble }) => trouble) ? "Not saved" : edits.length ? "Saving…" : "";
    this.#parts.saving.textContent = waiting || (this.#earlier.length ? "Saved" : "");
    this.#parts.undo.disabled = !this.#earlier.length;
  }

  #showFailures() {
    const [edit] = this.#outbox.failed;
    if (!edit) return this.#messages.remove("unsaved");
    const { correction, trouble, refused } = edit;
    const typed = correction[correction.type].slice(0, QUOTED_CHARACTERS);
    const fate = refused ? "It stays in its line" : "It is kept in this tab, and will be saved as soon as that works";
    const text = `“${typed}” is not saved. ${trouble} ${fate}.`;
    if (this.#parts.messages.textContent.includes(text)) return;
    const action = () => {
      this.#outbox.remove(edit);
      this.#show();
    };
    this.#messages.show("error", { code: "unsaved", text }, { label: "Discard the edit", action });
  }

  // A field stays in place while its speaker does, so that the focus is not lost.
  #showSpeakers() {
    const { people, names, knownNames } = this.#parts;
    const { speakers } = this.#lines;
    people.hidden = !speakers.length;
    knownNames.replaceChildren(...speakers.map((name) => new Option(name)));
    for (const field of [...names.children].slice(speakers.length)) field.remove();
    speakers.forEach((name, index) => {
      const field = names.children[index] ?? names.appendChild(this.#nameField());
      if (field.dataset.name !== name) field.value = field.dataset.name = name;
      field.dataset.colour = this.#lines.colourOf(name);
      field.ariaLabel = `Name of ${name}`;
    });
  }

  #nameField() {
    const field = Object.assign(create("input", ""), { maxLength: 100, autocomplete: "off" });
    field.setAttribute("list", this.#parts.knownNames.id);
    field.onfocus = () => field.select();
    field.onkeydown = ({ key, isComposing }) => {
      if (key === "Escape") field.value = field.dataset.name;
      if (["Enter", "Escape"].includes(key) && !isComposing) field.blur();
    };
    field.onblur = async () => {
      const [old, name] = [field.dataset.name, field.value.trim()];
      if (!name) field.value = old;
      else if (name !== old) await this.#correct({ type: "rename", old, new: name });
    };
    return field;
  }

  async #undo() {
    await this.#settled();
    const revision = this.#earlier.at(-1);
    if (revision === undefined || !(await this.#correct({ type: "restore", revision }))) return;
    this.#earlier = this.#earlier.filter((each) => each < revision);
    this.#show();
  }

  #settled() {
    return Promise.all([this.#outbox.flush(), this.#latest]);
  }

  // For what spans many lines. It is not repeated by itself, since twice may differ from once.
  #correct(correction) {
    const entry = this.#entry;
    const send = async () => {
      this.#messages.remove("correction");
      this.#saved(entry, await ask(`/transcripts/${entry}/correct`, correction), correction.type === "restore");
      return true;
    };
    const explain = ({ message }) => {
      const remedy = { label: "Try again", action: () => entry === this.#entry && this.#correct(correction) };
      this.#messages.show("error", { code: "correction", text: `The change is not saved. ${message}` }, remedy);
      return false;
    };
    return (this.#latest = this.#settled().then(send).catch(explain));
  }

  // The click that leaves a line is often the one that asks for the file.
  async #downloadWhenSaved(event) {
    if (!event.isTrusted || !event.target.href) return;
    event.preventDefault();
    if (event.detail > 1) return;
    await this.#settled();
    event.target.click();
  }
}
