// The gallery of presets and saved voices. A click plays a voice, and shows what can be done with it.

import { create, takeSpeakers } from "./dom.js";
import { downloadOnClick } from "./downloads.js";
import { form } from "./form.js";
import { LivePanel } from "./live.js";
import { recall, remember } from "./memory.js";
import { confirm } from "./question.js";
import { ask, BASE } from "./server.js";
import { showTab } from "./tabs.js";

const SAMPLE_RATE = 48000;
const LANGUAGES = new Intl.DisplayNames("en", { type: "language" });

export const languageName = (code) => LANGUAGES.of(code);
const searchWords = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

class Gallery extends LivePanel {
  #voices = []; // as speech/server/page/voices.py lists them, each with its `card`
  #chosen = null;
  #kept;
  #model = "";
  #listings = 0; // counts the requests, so that a late answer does not replace a newer one

  constructor(gradio) {
    super(gradio);
    this.#kept = gradio.kept;
    const { search, language, editor, transcript, accepted, save, remove } = this.parts;
    search.oninput = language.onchange = () => this.#filter();
    for (const tab of ["speak", "talk"]) this.parts[tab].onclick = () => this.#useIn(tab);
    transcript.oninput = () => (accepted.checked = true); // whoever corrects it has read it
    editor.oninput = () => this.#keepEdits(this.#edited);
    editor.onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
    save.onclick = () => editor.requestSubmit();
    remove.onclick = () => this.#remove();
    downloadOnClick(this.parts.export, this.messages);
  }

  onShow() {
    this.refresh();
  }

  fileUrl(route, voice) {
    return `${BASE}/voices/${route}?voice=${encodeURIComponent(voice.id)}`;
  }

  // Lists the voices again. A new voice, `shown`, is chosen and brought into view.
  async refresh(shown = null) {
    const listing = ++this.#listings;
    const voices = await this.#ask("");
    if (!voices || listing !== this.#listings) return;
    const { list, search, language } = this.parts;
    this.#voices = voices.map((voice) => ({ ...voice, card: this.#card(voice) }));
    list.replaceChildren(...this.#voices.map(({ card }) => card));
    const codes = [...new Set(voices.flatMap((voice) => voice.language ?? []))];
    const options = codes.map((code) => new Option(languageName(code), code, false, code === language.value));
    language.replaceChildren(new Option("All languages", ""), ...options.sort((a, b) => a.text.localeCompare(b.text)));
    if (shown) search.value = "";
    this.#filter();
    this.#choose(shown ?? this.#chosen?.id);
    if (shown && this.#chosen) list.scrollTop = this.#chosen.card.offsetTop;
  }

  #card(voice) {
    const card = create(voice.saved ? "button.voice.saved" : "button.voice");
    card.append(create("b", voice.name), create("span", voice.description), create("small", voice.model));
    card.onclick = (event) => {
      const playing = this.state !== "idle" && voice.id === this.#chosen?.id;
      if (event.detail > 1) return;
      this.reset("");
      this.#choose(voice.id);
      if (!playing && !voice.damage) this.#hear(voice);
    };
    return card;
  }

  // Each word of the search starts a word of the card, so "male" does not find "female".
  #filter() {
    const [wanted, code] = [searchWords(this.parts.search.value), this.parts.language.value];
    for (const { card, id, name, description, model, language, saved } of this.#voices) {
      const words = searchWords(`${name} ${description} ${model} ${saved ? "" : id}`);
      const found = wanted.every((start) => words.some((word) => word.startsWith(start)));
      card.hidden = !found || Boolean(code && language && language !== code);
    }
  }

  #choose(id) {
    const { details, title, about, uses, editor, care, clip, name, transcript, accepted } = this.parts;
    const voice = (this.#chosen = this.#voices.find((each) => each.id === id));
    for (const { card } of this.#voices) card.ariaPressed = String(card === voice?.card);
    details.hidden = !voice;
    clip.pause();
    if (!voice) return;
    title.textContent = voice.name;
    about.textContent = voice.damage ?? this.#about(voice);
    uses.hidden = Boolean(voice.damage);
    care.hidden = !voice.saved;
    editor.hidden = this.parts.save.hidden = this.parts.export.hidden = !voice.saved || uses.hidden;
    if (editor.hidden) return;
    clip.src = this.fileUrl("clip", voice);
    this.parts.export.href = this.fileUrl("export", voice);
    const edits = recall(`voice.${voice.id}`);
    ({ name: name.value, transcript: transcript.value, accepted: accepted.checked } = edits ?? voice);
    this.parts.save.disabled = !edits;
  }

  #about({ id, saved, model, clones, download, warnings }) {
    if (!saved) return `Spoken by ${model}${download && `, which downloads ${download} on first use`}. Its id is ${id}.`;
    const match = `${model} matches only its pitch and timbre. For a true clone, download Pocket TTS under Models.`;
    return [clones ? `Cloned by ${model}.` : match, ...warnings, this.#kept].join(" ");
  }

  async #useIn(tab) {
    this.reset("");
    await showTab(tab);
    await form(tab).set({ voice: this.#chosen.id });
  }

  // Hearing

  async #hear(voice) {
    const current = this.watchRun();
    takeSpeakers(() => current() && this.reset(""), this);
    const onreport = ({ finished }) => finished && this.reset(`Spoken by ${this.#model}.`);
    const opened = await this.openSound(null, () => this.sound.openPlayer({ live: false }, onreport), SAMPLE_RATE);
    if (opened) this.connect("hear_voice", { voice: voice.id });
  }

  on_progress(message) {
    if (this.state === "starting") super.on_progress(message);
  }

  on_ready({ model }) {
    this.#model = model;
  }

  on_audio(samples) {
    if (this.enter("running")) this.messages.status("Playing.");
    this.sound.play(samples);
  }

  on_done({ completed }) {
    if (completed) this.sound.playToEnd();
    else this.reset("");
    if (completed && this.#chosen?.download) this.refresh();
  }

  // A saved voice

  get #edited() {
    const { name, transcript, accepted } = this.parts;
    return { name: name.value, transcript: transcript.value, accepted: accepted.checked };
  }

  // Edits that are not saved outlast another choice, another tab and a reload.
  #keepEdits(edits, voice = this.#chosen) {
    remember(`voice.${voice.id}`, edits);
    this.parts.save.disabled = !edits;
  }

  async #save() {
    const [voice, edits] = [this.#chosen, this.#edited];
    if ((await this.#ask("/edit", { voice: voice.id, ...edits })) === undefined) return;
    if (JSON.stringify(recall(`voice.${voice.id}`)) === JSON.stringify(edits)) this.#keepEdits(null, voice);
    await this.refresh();
    this.reset("The changes are saved.");
  }

  async #remove() {
    const voice = this.#chosen;
    if (!(await confirm(`Delete the voice “${voice.name}” for good?`, "Delete"))) return;
    if ((await this.#ask("/delete", { voice: voice.id })) === undefined) return;
    this.#keepEdits(null, voice);
    await this.refresh();
    this.reset(`Deleted “${voice.name}”.`);
  }

  // Gives undefined after it has shown an error.
  #ask(route, body) {
    return this.messages.attempt("request", () => ask(`/voices${route}`, body));
  }
}

export const mount = (gradio) => new Gallery(gradio);
