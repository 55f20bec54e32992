// The speech that the Speak tab shows: its player, its sentences, and the edits that need no model.

import { recall, remember } from "./memory.js";
import { SentenceEditor } from "./sentence-editor.js";
import { Sentences } from "./sentences.js";
import { ask, BASE } from "./server.js";

export class SpeechResult {
  entry = recall("speak.entry"); // the latest speech with a sentence. The next one is built on it
  speech = null; // as the app gave it. Null while it is being made
  onerror = (_error) => {};
  onreworded = (_change) => {}; // {chapter, before, after}, with the text of the whole chapter
  onrenamed = (_chapter, _title) => {};
  #parts;
  #loads = 0;

  constructor(parts) {
    this.#parts = parts;
    const { player, excerpt } = parts;
    const sentences = (this.sentences = new Sentences(parts.sentences));
    const editor = (this.editor = new SentenceEditor(parts));
    sentences.onpick = (piece) => this.#pick(piece).catch(this.onerror);
    sentences.onrename = (chapter, title) => this.#rename(chapter, title).catch(this.onerror);
    editor.onhear = (take) => this.#hear(editor.piece, take);
    editor.onchoose = (take) => this.#choose(editor.piece, take).catch(this.onerror);
    player.ontimeupdate = () => player.paused || sentences.mark(sentences.at(player.currentTime));
    player.onseeked = () => excerpt.paused && sentences.mark(sentences.at(player.currentTime), true);
    player.onended = excerpt.onended = () => sentences.mark();
  }

  // Other speech is being made. Its sentences come one by one.
  begin() {
    this.#loads++;
    this.speech = null;
    this.editor.close();
    this.sentences.show();
    this.#loadAudio();
  }

  add(entry, piece) {
    if (entry !== this.entry) remember("speak.entry", (this.entry = entry));
    this.sentences.add(piece);
  }

  // Shows the entry as the app has it now. Another tab may have edited or deleted it.
  async load(entry = this.entry) {
    const load = ++this.#loads;
    const shown = entry === this.entry ? this.speech : null;
    const gone = (error) => (error.status === 404 ? false : Promise.reject(error));
    const speech = entry ? await ask(`/speech/${entry}${shown ? `?known=${shown.revision}` : ""}`).catch(gone) : false;
    if (load !== this.#loads || speech === null) return;
    const edited = shown && this.editor.piece?.number;
    remember("speak.entry", (this.entry = speech ? entry : null));
    this.speech = speech || null;
    this.editor.close();
    this.sentences.show(speech.pieces, speech.chapters);
    this.#loadAudio();
    const piece = this.sentences.pieces.find(({ number }) => number === edited);
    if (piece) await this.#openEditor(piece);
  }

  get playing() {
    return !(this.#parts.player.paused && this.#parts.excerpt.paused);
  }

  // Runs `change`, which gives the piece as it then is, or nothing. `rewords` if its words may change.
  async edit(piece, rewords, change) {
    const { entry } = this;
    const [path, old] = [`/speech/${entry}/text/${piece.chapter}`, piece.text];
    const before = rewords && (await ask(path));
    const changed = await change();
    if (!changed || entry !== this.entry) return;
    this.sentences.update(piece, changed);
    if (this.editor.piece === piece) this.editor.open(entry, piece);
    this.#parts.editor.scrollIntoView({ block: "nearest" }); // it has grown by a take
    this.#loadAudio(this.sentences.startOf(piece));
    if (!rewords || piece.text === old) return;
    const after = await ask(path);
    if (this.speech?.book === null) this.speech.text = after;
    await this.onreworded({ chapter: piece.chapter, before, after });
  }

  async #pick(piece) {
    const { excerpt, player } = this.#parts;
    if (piece.row.ariaCurrent && !excerpt.paused) return excerpt.pause();
    this.#hear(piece);
    if (!this.speech) return;
    player.currentTime = this.sentences.startOf(piece);
    const opened = this.#openEditor(piece);
    this.#parts.editor.scrollIntoView({ block: "nearest" });
    await opened;
  }

  async #openEditor(piece) {
    this.editor.open(this.entry, piece);
    this.sentences.update(piece, await ask(`/speech/${this.entry}/pieces/${piece.number}`));
    if (this.editor.piece === piece) this.editor.open(this.entry, piece);
  }

  #hear(piece, take = piece.chosen) {
    const { excerpt } = this.#parts;
    excerpt.src = `${BASE}/speech/${this.entry}/pieces/${piece.number}/audio${take === undefined ? "" : `?take=${take}`}`;
    this.sentences.mark(piece);
    const failed = { message: "This sentence cannot be played. Check that the app is running, or remake it." };
    excerpt.play().catch(({ name }) => name === "AbortError" || this.onerror(failed)); // another click came first
  }

  async #choose(piece, take) {
    const choose = () => ask(`/speech/${this.entry}/pieces/${piece.number}`, { take });
    try {
      await this.edit(piece, piece.takes[take].text !== piece.text, choose);
    } finally {
      if (this.editor.piece === piece) this.editor.open(this.entry, piece); // shows what the app has stored
    }
  }

  async #rename(chapter, typed) {
    const title = await ask(`/speech/${this.entry}/chapters/${chapter}`, { title: typed });
    this.onrenamed(chapter, title);
    return title;
  }

  // The address differs each time, so that the browser keeps nothing of the audio before an edit.
  #loadAudio(start = 0) {
    const { player, excerpt } = this.#parts;
    excerpt.pause();
    if (this.speech) player.src = `${BASE}/history/${this.entry}/export/wav?at=${Date.now()}#t=${start}`;
    else player.removeAttribute("src");
    player.load();
  }
}
