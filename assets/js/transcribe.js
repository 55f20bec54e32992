// The Transcribe tab's panel: timed lines from live audio or from files, which can then be corrected.

import { Batch } from "./batch.js";
import { Editor } from "./editor.js";
import { Lines } from "./lines.js";
import { ListeningPanel } from "./listening.js";
import { stored } from "./outbox.js";
import { Playback } from "./playback.js";
import { ask } from "./server.js";

const LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });
const SHOWN = "antiphon.transcript"; // the entry that a reload brings back

class TranscribePanel extends ListeningPanel {
  lines = new Lines(this.parts.transcript);
  #playback = new Playback(this.parts, this.lines);
  #editor = new Editor(this.parts, this.lines, this.messages);
  #batch = new Batch(this.parts.batch, (item) => (item.entry ? this.#open(item.entry) : this.#start(item)));
  #ran = false; // the entry is a session's own, and was not opened
  #title = "";
  #cleared = 0; // counts, so that a late answer is not shown over other work

  // `models` are [name, title], from the lightest up.
  constructor(gradio) {
    super(gradio);
    const { copy, redo, redoModel } = this.parts;
    copy.onclick = () => this.#copy();
    redo.onclick = () => this.#redo();
    redoModel.append(...gradio.models.map(([name, title]) => new Option(title, name)));
    this.lines.onplay = (index, toggles) => this.#playback.play(index, toggles, this.entryUrl);
    this.#playback.onmissing = () => {
      this.messages.show("warning", { code: "excerpt", text: "The recording cannot be loaded." });
    };
    if (!gradio.props.value && stored(SHOWN)) this.#showStored(stored(SHOWN), { quietly: true });
  }

  render() {
    super.render();
    this.#batch.draw(this.entry, this.state === "idle");
    this.parts.redo.disabled = this.state !== "idle";
  }

  // An `offer` of Python's also ends the list of files. One of History's keeps it.
  clear(offer) {
    this.#editor.close();
    super.clear();
    this.#cleared++;
    this.#ran = false;
    stored(SHOWN, null);
    this.lines.clear();
    this.#playback.load(null);
    this.parts.copy.disabled = true;
    this.parts.lag.textContent = this.parts.language.textContent = "–";
    if (offer?.ticket) this.#batch.items = [];
  }

  async accept(offer) {
    super.accept(offer);
    for (const { name, path, signature } of offer.files ?? []) {
      this.#batch.add({ name, path: "/transcripts", body: { path, signature, options: offer.options } });
    }
    if (offer.files) this.#batch.begin(this.#batch.next);
    this.render();
    this.root.scrollIntoView({ block: "nearest" }); // on a phone, the files and examples are below it
  }

  on_stored(message) {
    super.on_stored(message);
    this.#ran = true;
  }

  // `lines` are final text, and replace those from the index `first` on.
  on_lines(message) {
    super.on_lines(message);
    this.lines.add(message.first, message.lines, message.tentative);
    this.#showFacts(message);
  }

  #showFacts({ language }) {
    this.parts.copy.disabled = !this.lines.all.length;
    if (language) this.parts.language.textContent = LANGUAGE_NAMES.of(language);
  }

  // Of several files, each keeps its own messages in the list.
  on_notice(notice) {
    const text = notice.text.replace("with --track", "it under Sound track");
    if (this.#batch.several && this.#batch.running) this.#batch.running.notes.push(text);
    else super.on_notice({ ...notice, text });
  }

  on_error(error) {
    if (this.#batch.several && this.#batch.running && this.socket) this.#batch.running.notes.push(error.text);
    else super.on_error(error);
  }

  on_done({ completed, result }) {
    const [batch, cancelled] = [this.#batch, this.state === "stopping"];
    const listed = batch.running && batch.several;
    batch.end(completed ? "done" : cancelled ? "stopped" : "failed", result.entry);
    if (listed && !cancelled && batch.next) {
      this.socket = null;
      return this.#start(batch.next);
    }
    this.entry = result.entry ?? null;
    const kept = result.entry ? " The transcript is kept in History." : "";
    const word = completed || (listed && !cancelled) ? "Done." : "Stopped.";
    const last = listed && !result.entry && batch.items.findLast(({ entry }) => entry);
    if (last) this.entry = last.entry;
    this.reset(listed ? `${word} ${batch.summary}` : word + kept);
  }

  // However work ends, what it has stored takes the place of the running text and labels.
  reset(status) {
    this.#batch.stop(this.entry);
    this.lines.add(this.lines.all.length, [], "");
    if (this.entry && this.parts.tools.hidden) this.offerDownloads();
    super.reset(status);
  }

  offerDownloads() {
    super.offerDownloads();
    this.#showStored(this.entry);
    this.render();
  }

  async #showStored(entry, { quietly = false } = {}) {
    const cleared = this.#cleared;
    const transcript = await ask(`/transcripts/${entry}`).catch((error) => error);
    if (cleared !== this.#cleared) return;
    if (transcript instanceof Error) {
      // Work without words is not kept.
      if (transcript.status === 404 && this.#ran && !this.lines.all.length) return this.clear();
      const retry = { label: "Try again", action: () => this.#showStored(entry) };
      const text = `The stored transcript cannot be opened. ${transcript.message}`;
      return quietly || this.messages.show("warning", { code: "stored", text }, retry);
    }
    const { redoModel, redoSpeakers } = this.parts;
    [this.entry, this.#title] = [entry, transcript.title];
    if (quietly && this.state === "idle") this.messages.status("This is the transcript that was open last.");
    stored(SHOWN, entry);
    super.offerDownloads();
    this.#editor.open(entry, transcript);
    this.#playback.load(transcript.audible ? this.entryUrl : null);
    this.#showFacts(transcript);
    const used = [...redoModel.options].findIndex(({ value }) => value === transcript.model);
    redoModel.selectedIndex = Math.min(used < 0 ? Math.floor(redoModel.length / 2) : used + 1, redoModel.length - 1);
    redoSpeakers.checked = transcript.speakers;
    this.render();
  }

  #open(entry) {
    this.clear();
    this.messages.clear();
    this.#showStored(entry);
  }

  // Also straight after another item, without a return to idle.
  async #start(item) {
    const current = this.watchRun();
    if (this.state === "idle") this.messages.clear();
    this.enter("starting");
    this.#batch.begin(item);
    this.on_progress({ text: "Starting…" });
    this.clear();
    this.render();
    const answer = await ask(item.path, item.body).catch((error) => error);
    if (!current()) return;
    if (answer.ticket) this.connect(answer.ticket);
    else this.fail(answer.message, "dropped");
  }

  #redo() {
    const { redoModel, redoSpeakers } = this.parts;
    const [batch, entry] = [this.#batch, this.entry];
    if (!batch.items.some((item) => item.entry === entry)) {
      batch.items = [];
      batch.add({ name: this.#title || "The first version", state: "done", entry });
    }
    const name = `${this.#title || "The same"}, with ${redoModel.selectedOptions[0].text}`;
    const body = { model: redoModel.value, speakers: redoSpeakers.checked };
    this.#start(batch.add({ name, path: `/transcripts/${entry}/redo`, body }));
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
