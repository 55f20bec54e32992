// The minutes of a stored transcript: making them, and saving the user's edits.

import { create } from "./dom.js";
import { Downloads } from "./downloads.js";
import { Messages } from "./messages.js";
import { drawMinutes } from "./minutes-editor.js";
import { confirm } from "./question.js";
import { ask, BASE } from "./server.js";
import { Socket } from "./socket.js";

const SAVE_DELAY_MS = 400;
const RETRY_MS = 3000;
const CONFLICT = 409;
const OWN_SENTENCES = "New minutes are the speakers' own sentences. A larger chat model, chosen in Talk, can write them.";

export class Minutes {
  #root;
  #play;
  #sheets = new Map(); // by entry. One that is not shown goes on with its work and its saving

  constructor(root, { play }) {
    this.#root = Object.assign(root, { className: "minutes", hidden: true });
    this.#play = play;
    addEventListener("beforeunload", (event) => {
      if ([...this.#sheets.values()].some((sheet) => sheet.busy)) event.preventDefault();
    });
  }

  // Call it again when the transcript's speakers have changed. Null hides the minutes.
  show(entryId) {
    for (const [id, sheet] of this.#sheets) if (id !== entryId && !sheet.busy) this.#sheets.delete(id);
    this.#root.hidden = !entryId;
    if (!entryId) return;
    if (!this.#sheets.has(entryId)) this.#sheets.set(entryId, new Sheet(entryId, this.#play));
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
  root = create("div", "");
  #entry;
  #play;
  #make = create("button", "", "Make minutes");
  #keepHere = Object.assign(create("button", "small", "Use their own sentences"), { hidden: true });
  #hint = create("small", "");
  #body = create("div", "sheet");
  #messages;
  #downloads;
  #stored = null; // {minutes, revision, edited, headings, formats}
  #socket = null;
  #unsaved = 0; // edits
  #saving = Promise.resolve();
  #timer;

  constructor(entry, play) {
    this.#entry = entry;
    this.#play = play;
    const parts = { status: create("p", "state"), progress: create("progress", ""), messages: create("div", "") };
    const [bar, downloads] = [create("div", "bar"), create("div", "")];
    parts.status.role = "status";
    parts.progress.hidden = true;
    bar.append(this.#make, this.#keepHere, parts.status, downloads);
    this.root.append(bar, this.#hint, parts.progress, parts.messages, this.#body);
    this.#messages = new Messages(parts);
    this.#downloads = new Downloads(downloads);
    this.#make.onclick = () => (this.#socket ? this.#socket.send("cancel") : this.#start(false));
    this.#keepHere.onclick = () => this.#start(true);
    downloads.onclick = (event) => this.#downloadWhenSaved(event);
  }

  get busy() {
    return Boolean(this.#socket || this.#unsaved);
  }

  async load() {
    this.#author().catch(() => {}); // Make minutes says what is wrong
    try {
      const stored = await ask(`/minutes/${this.#entry}`);
      if (stored && !this.#unsaved && JSON.stringify(stored) !== JSON.stringify(this.#stored)) this.#draw(stored);
    } catch (error) {
      this.#fail(error);
    }
  }

  // Who would write the minutes now, and where the transcript would go.
  async #author() {
    const author = await ask("/minutes/author");
    const sent = author.sent_to && ` The transcript is sent to ${author.sent_to}.`;
    this.#hint.textContent = author.title ? `${author.title} writes new minutes.${sent}` : OWN_SENTENCES;
    this.#keepHere.hidden = !author.title;
    return author;
  }

  #draw(stored) {
    this.#stored = stored;
    drawMinutes(this.#body, stored, { play: this.#play, changed: () => this.#changed(), messages: this.#messages });
    this.#downloads.offer(this.#entry, stored.formats, (format) => `${BASE}/minutes/${this.#entry}/export/${format}`);
    this.#label();
  }

  #label() {
    this.#make.textContent = this.#socket ? "Cancel" : this.#stored ? "Make minutes again" : "Make minutes";
    this.#keepHere.disabled = this.#body.inert = Boolean(this.#socket);
  }

  async #start(ownSentences) {
    this.#make.disabled = this.#keepHere.disabled = true;
    try {
      const sentTo = ownSentences ? "" : (await this.#author()).sent_to;
      const edited = this.#unsaved || this.#stored?.edited || (await ask(`/minutes/${this.#entry}`).catch(() => null))?.edited;
      if (edited && !(await confirm("Replace the minutes that you have edited?", "Replace"))) return;
      if (sentTo && !(await confirm(`Send the transcript to ${sentTo}?`, "Send it"))) return;
      this.#messages.clear();
      this.#messages.progress({ text: "Making minutes" });
      const options = { entry: this.#entry, sent_to: sentTo, own_sentences: ownSentences };
      this.#socket = new Socket("minutes", options, (type, message) => this.#receive(type, message));
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#make.disabled = false;
      this.#label();
    }
  }

  async #receive(type, message) {
    const messages = this.#messages;
    if (type === "progress") messages.progress(message);
    if (type === "notice") messages.show(message.warning ? "warning" : "info", message);
    if (type === "error" || type === "dropped") messages.show("error", { code: "failed", text: message.text });
    if (type === "consent") {
      const remedy = { label: "Download it", action: () => this.#socket?.send("consent") };
      messages.show("info", { code: "consent", text: message.text, passing: true }, remedy);
    }
    if (type !== "done" && type !== "dropped") return;
    if (message.completed) this.#unsaved = 0;
    await this.load();
    this.#socket = null;
    this.#label();
    messages.removePassing();
    messages.status(message.completed ? "Kept with the transcript. Click any text to edit it." : "");
    if (message.completed) this.root.scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  #changed() {
    this.#unsaved++;
    this.#stored.edited = true;
    this.#messages.status("Saving…");
    this.#saveIn(SAVE_DELAY_MS);
  }

  #saveIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#save(), milliseconds);
  }

  // One save at a time, since each builds on the revision of the last.
  #save() {
    return (this.#saving = this.#saving.then(() => this.#unsaved && this.#send()));
  }

  async #send() {
    const [stored, edits] = [this.#stored, this.#unsaved];
    try {
      Object.assign(stored, await ask(`/minutes/${this.#entry}`, { minutes: stored.minutes, revision: stored.revision }));
      this.#unsaved = Math.max(this.#unsaved - edits, 0);
      this.#messages.remove("failed");
      if (!this.#unsaved) this.#messages.status("Saved");
    } catch (error) {
      this.#messages.status("Not saved");
      this.#fail(error, error.status === CONFLICT ? { label: "Keep mine", action: () => this.#overwrite() } : null);
      if (!error.status) this.#saveIn(RETRY_MS);
    }
  }

  async #downloadWhenSaved(event) {
    if (!this.#unsaved || !event.target.href) return;
    event.preventDefault();
    await this.#save();
    if (!this.#unsaved) event.target.click();
  }

  async #overwrite() {
    const theirs = await ask(`/minutes/${this.#entry}`).catch(() => null);
    if (theirs) this.#stored.revision = theirs.revision;
    this.#save();
  }

  #fail(error, remedy = null) {
    this.#messages.show("error", { code: "failed", text: error.message }, remedy);
  }
}
