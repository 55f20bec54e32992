// The Speak tab's panel. It starts the work, and plays speech while that is being made.

import { Book } from "./book.js";
import { create, onEnter, onFiles, takeSpeakers } from "./dom.js";
import { LivePanel } from "./live.js";
import { ask } from "./server.js";
import { Sound } from "./sound.js";
import { SpeechResult } from "./speech-result.js";

const SAMPLE_RATE = 48000; // the highest of any model
const MAX_AHEAD_SECONDS = 600; // of audio that waits to be played, which all lies in memory
const RETRY_MS = 2000;
const SLOW_EXPORT_SECONDS = 1200;

class SpeechPanel extends LivePanel {
  #book = new Book(this.parts, this.messages);
  #result = new SpeechResult(this.parts);
  #unlocked = null; // a Sound that was made during a click
  #finish = (_result) => {}; // gets the running job's result, or null
  #model = "";
  #made = false; // only the playing is left
  #long = false; // hours of work, perhaps
  #received = 0; // seconds of audio
  #played = 0;
  #ends = []; // of the sentences that have come, in that audio
  #full = false; // the player gets no more
  #retry = 0;

  constructor(gradio) {
    super(gradio);
    const [parts, result] = [this.parts, this.#result];
    const on = (element, action) => (element.onclick = () => this.#attempt(action));
    on(parts.speak, () => this.#speak());
    on(parts.goOn, () => this.#goOn());
    on(parts.preview, () => this.#preview());
    on(parts.saveVoice, () => this.#saveVoice());
    onEnter(parts.voiceName, () => parts.saveVoice.click());
    parts.stop.onclick = () => this.stop();
    parts.quiet.onclick = () => this.closeSound();
    parts.closePreview.onclick = () => (parts.planned.hidden = true);
    parts.openFile.onclick = () => parts.file.click();
    onFiles(parts.file, null, ([file]) => this.#attempt(() => this.#openFile(file)));
    for (const [name, example] of Object.entries(gradio.examples)) {
      on(parts.examples.appendChild(create("button.chip", name)), () => this.#try(example));
    }
    result.onerror = ({ message }) => this.on_error({ code: "edit", text: message });
    parts.sentences.addEventListener("click", () => this.messages.remove("edit"), { capture: true });
    result.editor.onremake = (changes) => this.#attempt(() => this.#remake(result.editor.piece, changes));
    result.onreworded = (change) => this.#followRewording(change);
    result.onrenamed = (chapter, title) => this.#bookIsShown && this.#book.follow(chapter, { title });
    window.addEventListener("beforeunload", (event) => this.confirmBeforeReplace && event.preventDefault());
    window.addEventListener("focus", () => this.onShow());
    this.#book.restore(this.form).catch(result.onerror);
  }

  // Python gives the voices that a sentence can have.
  onValue({ voices }) {
    this.#result.editor.offerVoices(voices);
  }

  // While the app is away, it tries again.
  onShow() {
    clearTimeout(this.#retry);
    if (this.state !== "idle" || this.#result.playing) return;
    this.#load().catch(() => (this.#retry = setTimeout(() => this.onShow(), RETRY_MS)));
  }

  onForm() {
    this.parts.planned.hidden = true; // it was of other words or settings
  }

  render() {
    const [parts, { speech, editor, sentences }] = [this.parts, this.#result];
    const working = this.state !== "idle" && !this.#made;
    parts.stop.disabled = this.state === "idle";
    parts.quiet.hidden = !(this.confirmBeforeReplace && this.sound);
    parts.stored.hidden = !speech;
    parts.designed.hidden = !speech?.designed;
    editor.busy = working;
    const listed = sentences.pieces.some(({ differs }) => differs);
    parts.goOn.hidden = working || !speech || (speech.complete && !listed);
    parts.goOn.textContent = speech?.complete ? "Remake those heard differently" : "Continue";
  }

  // Other work replaces running speech without a question, unless that is long.
  get confirmBeforeReplace() {
    return this.#long && !this.#made && this.state === "running";
  }

  // The text box's Shift+Enter, and the button under the settings.
  speak() {
    this.#attempt(() => this.#speak());
  }

  hearVoice() {
    this.#attempt(async () => (await this.makeWay()) && this.#run("hear_voice", { ...(await this.form.read()), text: null }));
  }

  open(entry) {
    return this.#attempt(async () => {
      if (!(await this.makeWay())) return;
      const { text } = await ask(`/speech/${entry.id}`);
      if (!(await this.#showSource(entry.id, text, { model: null, ...entry.options }))) return;
      await this.#load(entry.id);
      this.messages.status(`Opened from History.${this.#result.speech?.complete ? "" : " It ended early."}`);
    });
  }

  // Call it during a click: Safari starts sound only then.
  async #attempt(action) {
    if (window.isSecureContext) this.#unlocked ??= new Sound(SAMPLE_RATE);
    await action().catch(this.#result.onerror);
  }

  async #options() {
    const values = await this.form.read();
    if (this.#book.id) await this.#book.save();
    return { ...values, ...(this.#book.id && { book: this.#book.id, text: null }), base: this.#result.entry };
  }

  async #speak(more = {}) {
    if (!(await this.makeWay())) return;
    const options = { ...(await this.#options()), ...more };
    this.parts.planned.hidden = true;
    await this.#run("speak", options);
    if (this.#made) await this.#load();
    else this.onShow();
  }

  // With the text and the ticks that are shown. If those are of another work, the speech's own come back.
  async #goOn() {
    const { entry, speech } = this.#result;
    const isShown = speech.book === null ? !this.#book.id && (await this.form.read()).text === speech.text : this.#bookIsShown;
    if (!isShown && !(await this.#showSource(entry, speech.text, (await ask(`/history/${entry}`)).options))) return;
    await this.#speak(speech.complete ? { check: true } : {});
  }

  async #try({ text, sampleVoice }) {
    if (!(await this.#showSource(null, text))) return;
    await this.#speak({ sample_voice: Boolean(sampleVoice) });
    if (sampleVoice && this.#result.speech) await this.form.set({ voice: sampleVoice });
  }

  async #remake(piece, changes) {
    if (!(await this.makeWay())) return;
    const { entry, editor } = this.#result;
    await this.#result.edit(piece, "text" in changes, async () => {
      const done = await this.#run("remake", { entry, piece: piece.number, ...changes });
      if (done) editor.settle(entry, piece.number, changes);
      return done?.piece;
    });
    this.render();
  }

  async #preview() {
    if (!(await this.makeWay())) return;
    const plan = await this.#run("preview", await this.#options(), { silent: true });
    if (!plan) return;
    const several = plan.pieces.some(({ speaker }) => speaker !== plan.pieces[0].speaker);
    const named = (speaker) => several && [create("b", speaker ?? "The chosen voice"), " "];
    const rows = plan.pieces.map(({ text, speaker }) => create("li", { dir: "auto" }, named(speaker), text));
    const { planned, plannedLength, cautions, plannedPieces } = this.parts;
    plannedLength.textContent = plan.summary;
    cautions.replaceChildren(...plan.notices.map((text) => create("p.caution", text)));
    plannedPieces.replaceChildren(...rows);
    planned.hidden = false;
  }

  async #saveVoice() {
    if (!(await this.makeWay())) return;
    const { voiceName } = this.parts;
    const saved = await this.#run("designed_voice", { entry: this.#result.entry, name: voiceName.value }, { silent: true });
    if (!saved) return;
    voiceName.value = "";
    this.messages.status(`Saved ${saved.name}. It is now in every list of voices.`);
    await this.form.set({}); // which lists the voices again
  }

  async #openFile(file) {
    this.messages.remove("edit");
    const { path } = await this.upload(file);
    const { id, text, notice } = await ask("/books/file", { path }, 600_000);
    await (id ? this.#book.open(id) : this.#showSource(null, text));
    if (notice) this.on_notice({ code: "encoding", text: notice, warning: true });
  }

  // A text for the text box, or with null the entry's book. Tells whether the user has agreed.
  async #showSource(entry, text, options = {}) {
    if (!(await this.form.replace(text === null ? options : { ...options, text }))) return false;
    if (text !== null) this.#book.close();
    else await this.#book.open((await ask("/books/entry", { entry })).id);
    return true;
  }

  get #bookIsShown() {
    return Boolean(this.#book.id) && this.#book.title === this.#result.speech?.book;
  }

  // The text that Speak reads next gets the new wording too, unless it has become another text.
  async #followRewording({ chapter, before, after }) {
    const isBook = this.#result.speech?.book !== null;
    const shown = isBook ? this.#bookIsShown && this.#book.textOf(chapter) : (await this.form.read()).text;
    const cause = shown === before ? "does not have the old one word for word" : "has been changed since";
    const text = `The speech has the new wording. The text above ${cause}, so it stays as it is.`;
    if (shown !== before || after === before) this.on_notice({ code: "reworded", text });
    else if (isBook) this.#book.follow(chapter, { text: after });
    else await this.form.set({ text: after });
  }

  async #load(entry = undefined) {
    await this.#result.load(entry);
    const { speech, sentences } = this.#result;
    if (speech) this.downloads.offer(this.#result.entry, speech.formats);
    this.parts.slowExport.hidden = !speech?.pieces.length || sentences.startOf(sentences.pieces.at(-1)) < SLOW_EXPORT_SECONDS;
    if (speech && !speech.complete && !this.#model) this.messages.status("This speech ended early.");
    this.render();
  }

  // Gives the job's result once it is made, which is before it has been played. Null if it was not finished.
  async #run(job, options, { silent = false } = {}) {
    if (!this.enter("starting")) return null;
    const current = this.watchRun();
    const finished = new Promise((resolve) => (this.#finish = resolve));
    this.#made = this.#full = this.#long = false;
    this.#received = this.#played = 0;
    this.#ends = [];
    this.render();
    if (!silent) await this.#openPlayer(current);
    if (current()) this.connect(job, options);
    return finished;
  }

  async #openPlayer(current) {
    const end = () => this.reset(`Spoken by ${this.#model}.`);
    takeSpeakers(() => current() && (this.#made ? end() : this.closeSound()), this);
    const { sentences } = this.#result;
    try {
      this.sound = this.#unlocked ?? new Sound(SAMPLE_RATE);
      this.#unlocked = null;
      await this.sound.openPlayer({ live: false }, ({ position, finished }) => {
        this.#played = position;
        if (this.#ends.length) sentences.mark(finished ? null : sentences.pieces[this.#ends.findIndex((at) => at > position)]);
        if (finished) end();
      });
    } catch (error) {
      if (!current()) return;
      this.closeSound();
      this.messages.show("warning", { code: "sound", text: `${error.message} The speech can be played when it is finished.` });
    }
  }

  reset(status) {
    this.#finish(null);
    super.reset(status);
  }

  // An open book lists what it leaves out. A typed text can become one.
  on_notice(notice) {
    if (notice.code !== "left_out") return super.on_notice(notice);
    const list = async () => this.#book.open((await ask("/books/text", await this.form.read())).id);
    const remedy = { label: "List them", action: () => list().catch(this.#result.onerror) };
    if (!this.#book.id) this.messages.show("warning", notice, remedy);
  }

  on_accepted({ long = false }) {
    this.#long = long;
  }

  on_stored({ entry }) {
    this.entry = entry;
    this.#result.begin();
    this.render();
  }

  on_ready({ model }) {
    this.#model = model;
    this.on_progress({ text: `Speaking with ${model}…` });
    this.enter("running");
  }

  on_spoken({ text, chapter }) {
    this.#result.add(this.entry, { text, chapter });
    this.#ends.push(this.#received);
  }

  on_audio(samples) {
    if (!this.sound || this.#full) return;
    this.#received += samples.length / this.sound.sampleRate;
    this.sound.play(samples);
    this.#full = this.#received - this.#played > MAX_AHEAD_SECONDS;
    const text = "Only the opening is played. The rest can be heard once it is made, or after Stop.";
    if (this.#full) this.messages.show("info", { code: "sound", text, passing: true });
  }

  on_done({ completed, result }) {
    this.#made = true;
    this.#finish(completed ? result : null);
    this.messages.remove("differs"); // the list marks them all
    this.render();
    const spoke = this.state === "running";
    if (!completed || !this.sound) return this.reset(completed ? (spoke ? `Spoken by ${this.#model}.` : "") : "Stopped.");
    this.messages.status(`Playing ${this.#model}…`);
    this.sound.playToEnd();
  }
}

export const mount = (gradio) => new SpeechPanel(gradio);
