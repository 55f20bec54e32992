// The form under the chosen sentence: its wording, how it is said, its voice, and its takes.

import { create, onEnter, smallPrint } from "./dom.js";
import { recall, remember } from "./memory.js";

export class SentenceEditor {
  piece = null;
  onremake = (_changes) => {};
  onchoose = (_take) => {};
  onhear = (_take) => {};
  #parts;
  #fields;
  #key = "";
  #drafts = recall("speak.wordings") ?? {}; // what was typed and not yet remade, by entry and sentence

  constructor(parts) {
    this.#parts = parts;
    this.#fields = { text: parts.wording, say: parts.say, voice: parts.voice };
    parts.editor.remove();
    parts.editor.oninput = () => this.#keep(this.#changes());
    parts.remake.onclick = () => this.onremake(this.#changes());
    for (const field of [parts.wording, parts.say]) {
      onEnter(field, (event) => {
        event.preventDefault();
        parts.remake.click();
      });
    }
    parts.editor.addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
  }

  // Each of `voices` is a label and a value.
  offerVoices(voices) {
    const { voice } = this.#parts;
    const { value } = voice;
    voice.replaceChildren(...[["As in the text", ""], ...voices].map(([label, id]) => new Option(label, id)));
    voice.value = value;
  }

  // Call it again whenever the piece has changed.
  open(entry, piece) {
    const { editor, voice, takes } = this.#parts;
    [this.piece, this.#key] = [piece, `${entry} ${piece.number}`];
    if (![...voice.options].some(({ value }) => value === piece.voice)) voice.add(new Option(piece.speaker, piece.voice));
    for (const [name, field] of Object.entries(this.#fields)) field.value = this.#drafts[this.#key]?.[name] ?? piece[name];
    takes.replaceChildren(...(piece.count > 1 ? (piece.takes ?? []) : []).map((take, index) => this.#take(take, index)));
    if (editor.parentElement !== piece.row) piece.row.append(editor);
  }

  close() {
    if (this.#parts.editor.contains(document.activeElement)) this.piece.row.firstChild.focus();
    this.#parts.editor.remove();
    this.piece = null;
  }

  // A new take has these changes, so they are no draft any more.
  settle(entry, number, changes) {
    const key = `${entry} ${number}`;
    const rest = Object.entries(this.#drafts[key] ?? {}).filter(([name, value]) => changes[name] !== value);
    this.#keep(Object.fromEntries(rest), key);
  }

  set busy(busy) {
    this.#parts.remake.disabled = this.#parts.takes.disabled = busy;
  }

  #changes() {
    const values = Object.entries(this.#fields).map(([name, { value }]) => [name, value]);
    return Object.fromEntries(values.filter(([name, value]) => value !== this.piece[name]));
  }

  #keep(changes, key = this.#key) {
    if (Object.keys(changes).length) this.#drafts[key] = changes;
    else delete this.#drafts[key];
    remember("speak.wordings", this.#drafts);
  }

  // It names what sets the take apart from the chosen one.
  #take({ text, say, speaker, seconds }, index) {
    const { piece } = this;
    const radio = create("input", { type: "radio", name: "take", checked: index === piece.chosen, onchange: () => this.onchoose(index) });
    const facts = [
      `${seconds.toFixed(1)} s`,
      speaker !== piece.speaker && speaker,
      text !== piece.text && `“${text}”`,
      say && `said as “${say}”`,
    ];
    const hear = create("button.hear", { ariaLabel: `Hear take ${index + 1}`, onclick: () => this.onhear(index) });
    return create("div.take", hear, create("label", radio, `Take ${index + 1} `, smallPrint(...facts)));
  }
}
