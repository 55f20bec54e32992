// Correcting a stored transcript: its lines' text and speakers, the speakers' names, and undoing any of it.

import { create } from "./dom.js";
import { Finder } from "./finder.js";
import { Outbox } from "./outbox.js";
import { ask } from "./server.js";

const QUOTED_CHARACTERS = 200;
const PRESS_POLL_MS = 50;

export class Editor {
  #parts;
  #lines;
  #messages;
  #onspeakers;
  #finder;
  #outbox = new Outbox(
    "unsaved",
    (entry, correction) => this.#save(entry, correction),
    (entry, answer) => this.#saved(entry, answer),
  );
  #entry = null;
  #stored = null; // as the app has it: {lines, revision}
  #steps = []; // this tab's corrections, for Undo: each is from a `revision` `until` another
  #failed = false; // the last call of `#correct`
  #latest = Promise.resolve(true); // the last call of `#correct`

  // Calls `onspeakers()` when a saved change has touched the speakers.
  constructor(parts, lines, messages, onspeakers) {
    [this.#parts, this.#lines, this.#messages, this.#onspeakers] = [parts, lines, messages, onspeakers];
    this.#finder = new Finder(parts, lines, (correction) => this.#correct(correction));
    lines.onedit = (correction) => this.#edit(correction);
    parts.doubts.onclick = () => lines.nextDoubt();
    parts.undo.onclick = () => this.#undo();
    document.addEventListener("visibilitychange", () => lines.commit());
    window.addEventListener("beforeunload", (event) => {
      lines.commit();
      if (this.#outbox.failed.length) event.preventDefault();
    });
  }

  // If the transcript has just been changed, Undo goes back to the revision `before`.
  open(entry, transcript, before = null) {
    [this.#entry, this.#stored, this.#failed] = [entry, transcript, false];
    this.#steps = before === null ? [] : [...this.#steps, { revision: before, until: transcript.revision }];
    this.#parts.tools.hidden = false;
    this.#show();
    this.#lines.editable = true;
    this.#finder.refresh(entry);
  }

  close() {
    this.#lines.commit();
    this.#entry = this.#stored = null;
    this.#parts.tools.hidden = this.#parts.people.hidden = this.#parts.doubts.hidden = true;
    this.#parts.saving.textContent = "";
    this.#finder.refresh(null);
  }

  // Resolves when every change has been tried.
  settled() {
    return Promise.all([this.#outbox.flush(), this.#latest]);
  }

  #edit(correction) {
    this.#outbox.add(this.#entry, correction);
    this.#show();
  }

  #save(entry, correction) {
    const seen = entry === this.#entry ? this.#stored.revision : null;
    return ask(`/transcripts/${entry}/correct`, { ...correction, seen }, 30_000);
  }

  // The `answer` has all `lines`, or only those that have `changed`.
  #saved(entry, answer, undone = false) {
    if (entry === this.#entry && answer?.revision > this.#stored.revision) {
      const { before, revision, lines, changed } = answer;
      if (!undone && revision > before) this.#steps.push({ revision: before, until: revision });
      const renamed = Object.entries(changed ?? lines).some(([index, { speaker }]) => speaker !== this.#stored.lines[index]?.speaker);
      if (renamed) this.#onspeakers();
      this.#stored = { revision, lines: lines ?? Object.assign(this.#stored.lines, changed) };
      this.#finder.refresh(entry);
    }
    this.#show();
  }

  #show() {
    this.#showFailures();
    if (!this.#entry) return;
    this.#lines.replace(this.#outbox.of(this.#entry).reduce(withEdit, this.#stored.lines));
    this.#showSpeakers();
    this.#parts.undo.disabled = !this.#steps.length;
    this.#showStatus();
  }

  // A press that ends an edit must still find its control at the release, so the row stays as it is until then.
  #showStatus() {
    if (!this.#entry) return;
    if (document.body.matches(":active")) return void setTimeout(() => this.#showStatus(), PRESS_POLL_MS);
    const { saving, doubts } = this.#parts;
    const waiting = this.#failed ? "Not saved" : this.#outbox.status(this.#entry);
    saving.textContent = waiting || (this.#steps.length ? "Saved" : "");
    const count = this.#lines.all.reduce((sum, line) => sum + (line.doubts?.length ?? 0), 0);
    doubts.hidden = !count;
    doubts.textContent = `Check ${count.toLocaleString("en")} doubtful word${count > 1 ? "s" : ""}`;
  }

  #showFailures() {
    const [edit] = this.#outbox.failed;
    if (!edit) return this.#messages.remove("unsaved");
    const { correction, trouble, refused } = edit;
    const typed = (correction.new ?? correction[correction.type]).slice(0, QUOTED_CHARACTERS);
    const fate = refused ? "It stays where you typed it" : "It is kept in this tab, and will be saved as soon as that works";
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
    const field = create("input", { maxLength: 100, autocomplete: "off", onfocus: () => field.select() });
    field.setAttribute("list", this.#parts.knownNames.id);
    field.onkeydown = ({ key, isComposing }) => {
      if (key === "Escape") field.value = field.dataset.name;
      if (["Enter", "Escape"].includes(key) && !isComposing) field.blur();
    };
    field.onblur = () => {
      const [old, name] = [field.dataset.name, field.value.trim()];
      if (!name) field.value = old;
      else if (name !== old) this.#edit({ type: "rename", old, new: name });
    };
    return field;
  }

  async #undo() {
    await this.settled();
    const step = this.#steps.pop();
    if (step && (await this.#correct({ type: "restore", ...step })) === null) this.#steps.push(step);
    this.#show();
  }

  // For what is not repeated by itself, since twice may differ from once. Tells whether it was saved, and
  // gives null if the app could not be reached.
  #correct(correction) {
    const entry = this.#entry;
    const send = async () => {
      this.#messages.remove("correction");
      this.#failed = false;
      this.#saved(entry, await this.#save(entry, correction), correction.type === "restore");
      return true;
    };
    const explain = ({ message, status }) => {
      this.#messages.show("error", { code: "correction", text: `The change is not saved. ${message}` });
      this.#failed = !status;
      this.#show();
      return status ? false : null;
    };
    return (this.#latest = this.settled().then(send).catch(explain));
  }
}

// The lines as they will be once this edit is saved.
function withEdit(lines, { correction, trouble: unsaved }) {
  const { type, line, old } = correction;
  if (type === "rename") return lines.map((each) => (each.speaker === old ? { ...each, speaker: correction.new, unsaved } : each));
  if (!lines[line]) return lines;
  return lines.with(line, { ...lines[line], [type]: correction[type], unsaved, ...(type === "text" && { doubts: [] }) });
}
