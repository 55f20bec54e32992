// The Transcribe tab's panel: timed lines from live audio or from files, which can then be corrected.

import { Batch } from "./batch.js";
import { onFiles } from "./dom.js";
import { Editor } from "./editor.js";
import { ListeningPanel } from "./listening.js";
import { inTab, recall, remember } from "./memory.js";
import { Minutes } from "./minutes.js";
import { Offer } from "./offer.js";
import { Playback } from "./playback.js";
import { confirm } from "./question.js";
import { RequestError, ask } from "./server.js";

const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
const SHOWN = "transcript"; // the entry that a reload brings back
const SPEAKERS_TICKED = "transcribe.speakers ticked";
const NOT_UPLOADED = "The file did not reach the app. Check that the app is running, and drop the file in again.";

class TranscribePanel extends ListeningPanel {
  #playback = new Playback(this.parts, this.lines);
  #minutes = new Minutes(this.parts.minutes, (time) => this.#playback.playFrom(time));
  #editor = new Editor(this.parts, this.lines, this.messages, () => this.#minutes.show(this.entry));
  #batch = new Batch(this.parts.batch, (item) => (item.entry ? this.#open(item.entry) : this.#start(item)));
  #offer = new Offer(this.parts, () => this.form.set({ model: "parakeet" }));
  #uploads = new WeakMap(); // by File, a promise of its path or of null
  #lastUpload = Promise.resolve();
  #labelling = false;
  #title = "";
  #cleared = 0; // counts, so that a late answer is not shown over other work

  // `models` are [name, title], from the lightest up.
  constructor(gradio) {
    super(gradio);
    const { copy, redo, redoModel, label, files, choose, empty, again } = this.parts;
    copy.onclick = () => this.#copy();
    redo.onclick = () => this.#redo();
    label.onclick = () => this.#label();
    this.parts.toMinutes.onclick = () => this.#minutes.reveal();
    again.onclick = () => this.#again();
    this.downloads.waitFor = () => this.#editor.settled();
    choose.onclick = empty.onclick = () => files.click();
    onFiles(files, this.root, (chosen) => this.#take(chosen));
    redoModel.append(...gradio.models.map(([name, title]) => new Option(title, name)));
    this.lines.onplay = (index, toggles, time) => this.#playback.play(index, toggles, this.entryUrl, time);
    this.#playback.onmissing = () => {
      this.messages.show("warning", { code: "excerpt", text: "The recording cannot be loaded." });
    };
    this.#restore();
  }

  // Goes on with what a reload has cut short, or else shows the transcript that was open.
  async #restore() {
    const cleared = this.#cleared;
    if ((await this.finishAbandoned()) || this.state !== "idle" || cleared !== this.#cleared) return;
    if (this.#batch.next) this.#start(this.#batch.next);
    else if (inTab.recall(SHOWN)) this.#showStored(inTab.recall(SHOWN), { quietly: true });
  }

  // Speakers are ticked once, when their model has come. After that it is the user's choice.
  onValue({ offer, speakersReady }) {
    this.#offer.show(offer);
    if (!speakersReady || recall(SPEAKERS_TICKED)) return;
    remember(SPEAKERS_TICKED, true);
    this.form.set({ speakers: true });
  }

  render() {
    super.render();
    const { redo, label, choose, empty, transcript, redoFiles, again } = this.parts;
    const [idle, count] = [this.state === "idle", this.#batch.files.length];
    this.#batch.draw(this.entry, idle);
    redo.disabled = label.disabled = !idle;
    transcript.hidden = choose.hidden = !(empty.hidden = !idle || Boolean(this.entry));
    redoFiles.hidden = !idle || !count;
    again.textContent = `Transcribe the ${count > 1 ? `${count} files` : "file"} again`;
  }

  clear() {
    this.#editor.close();
    super.clear();
    this.#cleared++;
    inTab.remember(SHOWN, null);
    this.lines.clear();
    this.#playback.load(null);
    this.#minutes.show(null);
    this.parts.foot.hidden = true;
    if (!this.#batch.running) this.#batch.items = [];
  }

  async show(entry) {
    const { speakers } = entry.options;
    await this.form.set({ speakers: Boolean(speakers), speaker_count: typeof speakers === "number" ? speakers : 0 });
    await this.#showStored(entry.id);
  }

  on_accepted(details) {
    super.on_accepted(details);
    if (details.tracks) this.parts.track.parentElement.hidden = false;
    if (this.#batch.running) this.#batch.running.partial = details.partial;
  }

  // `lines` are final text, and replace those from the index `first` on.
  on_lines(message) {
    super.on_lines(message);
    this.lines.add(message.first, message.lines, message.tentative);
    this.#showFacts(message);
  }

  // Of several files, each keeps its own messages in the list.
  on_notice(notice) {
    if (this.#listed) this.#batch.running.notes.push(notice.text);
    else super.on_notice(notice);
  }

  on_error(error) {
    if (this.#listed && error.code !== "dropped") this.#batch.running.notes.push(error.text);
    else super.on_error(error);
  }

  on_done({ completed, result }) {
    if (this.#labelling) return this.#labelled(completed, result);
    const [batch, item, listed, cancelled] = [this.#batch, this.#batch.running, this.#listed, this.state === "stopping"];
    const outcome = !completed ? (cancelled ? "stopped" : "failed") : result.empty ? "empty" : item?.partial ? "partial" : "done";
    if (outcome === "failed" && item?.file) this.#uploads.delete(item.file); // a restart may have lost it
    if (completed) this.captionsFinished();
    batch.end(outcome, result.entry);
    if (batch.next && !cancelled) return this.#start(batch.next);
    this.entry = result.entry ?? (listed ? batch.items.findLast(({ entry }) => entry)?.entry : null) ?? null;
    if (!this.entry) this.lines.clear();
    const kept = !result.entry ? "" : ` The ${result.empty ? "recording" : "transcript"} is kept in History.`;
    const word = { failed: "Stopped.", stopped: "Stopped.", partial: "The stored audio ends early." }[outcome] ?? "Done.";
    this.reset(listed ? `${cancelled ? "Stopped." : "Done."} ${batch.summary}` : word + kept);
  }

  // However work ends, what it has stored takes the place of the running text and labels.
  reset(status) {
    const ran = this.state !== "idle" && !this.#labelling;
    this.#labelling = false;
    this.#batch.stop(this.entry);
    this.lines.add(this.lines.all.length, [], "");
    if (ran && this.entry) this.#showStored(this.entry);
    super.reset(status);
  }

  get #listed() {
    return this.#batch.running?.job === "transcribe" && this.#batch.files.length > 1;
  }

  // While files are being transcribed, further ones join the list.
  async #take(files) {
    const options = { ...(await this.form.read()), track: null };
    const joins = this.#batch.running?.job === "transcribe" && this.state !== "stopping";
    if (!files.length || !(joins || (await this.makeWay()))) return;
    if (!joins) [this.#batch.items, this.parts.track.value, this.parts.track.parentElement.hidden] = [[], "", true];
    for (const file of files) this.#pathOf(this.#batch.add({ name: file.name, job: "transcribe", options, file }));
    if (joins) this.render();
    else this.#start(this.#batch.next);
  }

  // Files are uploaded one after another, ahead of their turn, so that a reload can go on with them.
  async #pathOf(item) {
    if (!item.file) return item.path;
    if (!this.#uploads.has(item.file)) {
      const upload = () => this.upload(item.file).then(({ path }) => path);
      this.#uploads.set(item.file, (this.#lastUpload = this.#lastUpload.then(upload).catch(() => null)));
    }
    item.path = await this.#uploads.get(item.file);
    this.render();
    return item.path;
  }

  async #again() {
    const options = { ...(await this.form.read()), track: Number(this.parts.track.value) || null };
    if (this.state !== "idle") return;
    this.#batch.items = this.#batch.files.map((item) => ({ ...item, options, state: "waiting", entry: null, notes: [] }));
    this.#start(this.#batch.next);
  }

  // Python's buttons call it.
  async tryExample(example, name) {
    const { model } = await this.form.read();
    if (this.#batch.running?.name === name || !(await this.makeWay())) return;
    this.#batch.items = [];
    this.#start(this.#batch.add({ name, job: "transcribe_example", options: { example, model } }));
  }

  // Also straight after another item, without a return to idle.
  async #start(item) {
    const current = this.watchRun();
    if (this.state === "idle") this.messages.clear();
    this.enter("starting");
    this.#batch.begin(item);
    this.clear();
    this.render();
    this.root.scrollIntoView({ block: "nearest" }); // on a phone, the examples are below it
    if (item.job !== "transcribe") return this.connect(item.job, item.options);
    this.on_progress({ text: `Uploading ${item.name}…` });
    const path = await this.#pathOf(item);
    if (!current()) return;
    if (path) return this.connect(item.job, { ...item.options, path });
    this.on_error({ code: "upload", text: NOT_UPLOADED });
    this.on_done({ completed: false, result: {} });
  }

  #showFacts({ language }) {
    this.parts.foot.hidden = false;
    this.parts.copy.disabled = !this.lines.all.length;
    this.parts.language.textContent = language ? LANGUAGE_NAMES.of(language) : "";
  }

  async #showStored(entry, { quietly = false, before = null } = {}) {
    const cleared = this.#cleared;
    const transcript = await ask(`/transcripts/${entry}`).catch((error) => error);
    if (cleared !== this.#cleared) return;
    if (transcript instanceof RequestError) {
      if (transcript.status && !this.lines.all.length) this.entry = null; // work with nothing in it is not kept
      const retry = { label: "Try again", action: () => this.#showStored(entry) };
      const text = `The stored transcript cannot be opened. ${transcript.message}`;
      if (!quietly && this.entry) this.messages.show("warning", { code: "stored", text }, retry);
      return this.render();
    }
    const { redoModel, redoSpeakers, label } = this.parts;
    [this.entry, this.#title] = [entry, transcript.title];
    if (quietly && this.state === "idle") this.messages.status("This is the transcript that was open last.");
    inTab.remember(SHOWN, entry);
    this.messages.remove("stored");
    this.downloads.offer(entry, transcript.formats);
    this.#editor.open(entry, transcript, before);
    this.#playback.load(transcript.audible ? this.entryUrl : null);
    this.#showFacts(transcript);
    this.#minutes.show(transcript.lines.length ? entry : null);
    const used = [...redoModel.options].findIndex(({ value }) => value === transcript.model);
    redoModel.selectedIndex = Math.min(used < 0 ? Math.floor(redoModel.length / 2) : used + 1, redoModel.length - 1);
    redoSpeakers.checked = transcript.speakers;
    this.parts.toMinutes.hidden = !transcript.lines.length;
    label.hidden = !transcript.audible || !transcript.lines.length;
    label.textContent = this.lines.speakers.length ? "Find the speakers again" : "Add speaker labels";
    this.render();
  }

  #open(entry) {
    const { items } = this.#batch;
    this.clear();
    this.#batch.items = items;
    this.messages.clear();
    this.#showStored((this.entry = entry));
  }

  // A file that is still at hand is redone from itself, as the stored audio ends where it was cancelled.
  #redo() {
    const { redoModel, redoSpeakers } = this.parts;
    const [batch, entry, changes] = [this.#batch, this.entry, { model: redoModel.value, speakers: redoSpeakers.checked }];
    const first = batch.items.find((item) => item.entry === entry);
    if (first?.state === "stopped" && first.path) {
      return this.#start(Object.assign(first, { options: { ...first.options, ...changes } }));
    }
    if (!first) batch.items = [{ name: this.#title || "This transcript", state: "earlier", entry, notes: [] }];
    const name = `${this.#title || "The same"}, with ${redoModel.selectedOptions[0].text}`;
    this.#start(batch.add({ name, job: "redo", options: { entry, ...changes } }));
  }

  async #label() {
    const question = "Replace the speakers of all lines? Undo brings them back.";
    if (this.lines.speakers.length && !(await confirm(question, "Replace"))) return;
    const [{ speaker_count }] = await Promise.all([this.form.read(), this.#editor.settled()]);
    if (this.state !== "idle") return;
    this.#labelling = true;
    this.connect("label", { entry: this.entry, speaker_count });
  }

  async #labelled(completed, { before }) {
    this.reset(completed ? "The speakers are labelled. Type their names above the lines." : "Stopped.");
    await this.#editor.settled();
    if (completed) this.#showStored(this.entry, { before });
  }

  async #copy() {
    const named = ({ speaker, text }, index, lines) => (speaker && speaker !== lines[index - 1]?.speaker ? `${speaker}: ${text}` : text);
    try {
      await navigator.clipboard.writeText(this.lines.all.filter(({ text }) => text).map(named).join("\n"));
      this.parts.copy.textContent = "Copied";
      setTimeout(() => (this.parts.copy.textContent = "Copy"), 1500);
    } catch {
      const advice = "The browser refused the clipboard. Download the TXT file instead.";
      this.messages.show("warning", { code: "copy", text: advice });
    }
  }
}

export const mount = (gradio) => new TranscribePanel(gradio);
