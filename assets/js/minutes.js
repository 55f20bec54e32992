// The minutes of a stored transcript: making them, and saving the user's edits.

import { create, draw } from "./dom.js";
import { Downloads } from "./downloads.js";
import { Messages } from "./messages.js";
import { drawMinutes } from "./minutes-editor.js";
import { Outbox } from "./outbox.js";
import { confirm } from "./question.js";
import { ask, BASE } from "./server.js";
import { runJob } from "./socket.js";

const SAVE_DELAY_MS = 400;
const CONFLICT = 409;
const OWN_SENTENCES = "New minutes are the speakers' own sentences. A larger chat model, chosen in Talk, can write them.";

export class Minutes {
  #root;
  #markup;
  #play;
  #sheets = new Map(); // by entry. One that is not shown goes on with its work

  // `root` holds the markup of one sheet.
  constructor(root, play) {
    [this.#root, this.#markup, this.#play] = [root, root.firstElementChild.innerHTML, play];
    addEventListener("beforeunload", (event) => {
      if ([...this.#sheets.values()].some((sheet) => sheet.busy)) event.preventDefault();
    });
  }

  // Call it again when the transcript's speakers have changed. Null hides the minutes.
  show(entryId) {
    for (const [id, sheet] of this.#sheets) if (id !== entryId && !sheet.busy) this.#sheets.delete(id);
    this.#root.hidden = !entryId;
    if (!entryId) return;
    if (!this.#sheets.has(entryId)) this.#sheets.set(entryId, new Sheet(entryId, this.#markup, this.#play));
    const sheet = this.#sheets.get(entryId);
    if (!sheet.root.isConnected) this.#root.replaceChildren(sheet.root);
    sheet.load();
  }

  reveal() {
    this.#root.querySelector("button").focus({ preventScroll: true });
    this.#root.scrollIntoView();
  }
}

class Sheet {
  root = create("div");
  #entry;
  #parts;
  #play;
  #messages;
  #downloads;
  #outbox; // its one edit is all of `#stored`
  #stored = null; // {minutes, revision, edited, headings, formats}
  #socket = null;

  constructor(entry, markup, play) {
    const parts = draw(this.root, markup);
    [this.#entry, this.#parts, this.#play] = [entry, parts, play];
    this.#messages = new Messages({ ...parts, status: parts.state });
    this.#outbox = new Outbox(`minutes.${entry}`, (_, stored) => this.#save(stored), () => this.#showSaving());
    this.#downloads = new Downloads(parts.files, this.#messages);
    this.#downloads.waitFor = () => this.#outbox.flush().then(() => !this.#unsaved);
    parts.make.onclick = () => (this.#socket ? this.#socket.send("cancel") : this.#make(false));
    parts.keepHere.onclick = () => this.#make(true);
    if (!this.#unsaved) return;
    this.#draw(this.#unsaved.correction); // from before a reload
    this.#showSaving();
  }

  get busy() {
    return Boolean(this.#socket || this.#unsaved);
  }

  get #unsaved() {
    return this.#outbox.of(this.#entry)[0];
  }

  async load() {
    this.#author().catch(() => {}); // Make minutes says what is wrong
    const stored = await this.#messages.attempt("load", () => ask(`/minutes/${this.#entry}`));
    if (stored && !this.#unsaved && JSON.stringify(stored) !== JSON.stringify(this.#stored)) this.#draw(stored);
  }

  // Who would write the minutes now, and where the transcript would go.
  async #author() {
    const author = await ask("/minutes/author");
    const sent = author.sent_to && ` The transcript is sent to ${author.sent_to}.`;
    this.#parts.author.textContent = author.title ? `${author.title} writes new minutes.${sent}` : OWN_SENTENCES;
    this.#parts.keepHere.hidden = !author.title;
    return author;
  }

  #draw(stored) {
    this.#stored = stored;
    drawMinutes(this.#parts.sheet, stored, { play: this.#play, changed: () => this.#changed(), messages: this.#messages });
    this.#downloads.offer(this.#entry, stored.formats, (format) => `${BASE}/minutes/${this.#entry}/export/${format}`);
    this.#render();
  }

  #render(asking = false) {
    const { make, keepHere, sheet } = this.#parts;
    make.textContent = this.#socket ? "Cancel" : this.#stored ? "Make minutes again" : "Make minutes";
    make.disabled = asking;
    keepHere.disabled = sheet.inert = asking || Boolean(this.#socket);
  }

  async #make(ownSentences) {
    this.#messages.clear();
    this.#render(true);
    const options = await this.#messages.attempt("load", () => this.#agreedOptions(ownSentences));
    const job = options && runJob("minutes", options, this.#messages);
    this.#socket = job?.socket;
    this.#render();
    if (!job) return this.#unsaved && this.#showSaving();
    this.#messages.progress({ text: "Making minutes" });
    const completed = await job.completed;
    if (completed) this.#outbox.remove(this.#unsaved);
    await this.load();
    this.#socket = null;
    this.#render();
    if (!completed) return;
    this.#messages.status("Kept with the transcript. Click any text to edit it.");
    this.root.scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  // Null if the user says no.
  async #agreedOptions(ownSentences) {
    const sentTo = ownSentences ? "" : (await this.#author()).sent_to;
    const edited = this.#stored?.edited || (await ask(`/minutes/${this.#entry}`).catch(() => null))?.edited;
    if (edited && !(await confirm("Replace the minutes that you have edited?", "Replace"))) return null;
    if (sentTo && !(await confirm(`Send the transcript to ${sentTo}?`, "Send it"))) return null;
    return { entry: this.#entry, sent_to: sentTo, own_sentences: ownSentences };
  }

  #changed() {
    this.#outbox.add(this.#entry, Object.assign(this.#stored, { edited: true }), SAVE_DELAY_MS);
    this.#showSaving();
  }

  // Each save builds on the revision of the last.
  async #save(stored) {
    Object.assign(stored, await ask(`/minutes/${this.#entry}`, { minutes: stored.minutes, revision: stored.revision }));
  }

  #showSaving() {
    const { trouble, refused } = this.#unsaved ?? {};
    const remedy = refused === CONFLICT ? { label: "Keep mine", action: () => this.#overwrite() } : null;
    this.#messages.status(this.#outbox.status(this.#entry) || "Saved");
    if (trouble) this.#messages.show("error", { code: "unsaved", text: trouble }, remedy);
    else this.#messages.remove("unsaved");
  }

  async #overwrite() {
    const theirs = await ask(`/minutes/${this.#entry}`).catch(() => null);
    if (theirs) this.#stored.revision = theirs.revision;
    this.#changed();
  }
}
