// The sentences of a speech as a list that follows the playback.

import { create, onEnter, smallPrint } from "./dom.js";

export class Sentences {
  pieces = []; // as speech/server/page/speech.py gives them, each with its `row`
  onpick = (_piece) => {};
  onrename = (_chapter, _title) => {};
  #list;
  #playing = null;
  #severalVoices = false;

  constructor(list) {
    this.#list = list;
  }

  // `chapters` has the titles of a book, by the index that its pieces name.
  show(pieces = [], chapters = {}) {
    this.pieces = [];
    this.#severalVoices = pieces.some(({ speaker }) => speaker !== pieces[0].speaker);
    const { scrollTop } = this.#list;
    this.#list.replaceChildren();
    for (const piece of pieces) {
      if (piece.chapter in chapters && piece.chapter !== this.pieces.at(-1)?.chapter) {
        this.#list.append(this.#heading(piece.chapter, chapters[piece.chapter]));
      }
      this.add(piece);
    }
    this.#list.scrollTop = scrollTop;
  }

  add(fields) {
    const button = create("button.words", { dir: "auto", onclick: () => this.onpick(piece) });
    const piece = { number: this.pieces.length, ...fields, row: create("li.sentence", button) };
    this.pieces.push(piece);
    this.#list.append(piece.row);
    this.update(piece, {});
  }

  update(piece, fields) {
    const { text, say, voice, speaker, count, heard, differs } = Object.assign(piece, fields);
    const notes = [
      (this.#severalVoices || voice) && speaker,
      say && `said as “${say}”`,
      count > 1 && `${count} takes`,
      differs && `heard as “${heard}”`,
    ];
    piece.row.classList.toggle("differs", Boolean(differs));
    piece.row.firstChild.replaceChildren(create("span.text", text), " ", smallPrint(...notes));
  }

  // Where it begins in the whole audio, in seconds.
  startOf(piece) {
    const before = this.pieces.slice(0, this.pieces.indexOf(piece));
    return before.reduce((sum, { silence, seconds }) => sum + silence + seconds, piece.silence);
  }

  // The one that is heard at this time of the whole audio, or comes next.
  at(time) {
    let end = 0;
    return this.pieces.find(({ silence, seconds }) => (end += silence + seconds) > time + 0.001);
  }

  // Marks the one that is being heard. The list scrolls along, unless the user has scrolled away.
  mark(piece = null, jumped = false) {
    if (piece === this.#playing) return;
    const following = jumped || !this.#playing || this.#inView(this.#playing.row);
    this.#playing?.row.removeAttribute("aria-current");
    this.#playing = piece;
    if (!piece) return;
    piece.row.ariaCurrent = "true";
    if (following && !this.#inView(piece.row, true) && !this.#list.querySelector(".editor:focus-within")) {
      this.#list.scrollTop = piece.row.offsetTop - this.#list.clientHeight / 3;
    }
  }

  #inView(row, wholly = false) {
    const [list, { top, bottom }] = [this.#list.getBoundingClientRect(), row.firstChild.getBoundingClientRect()];
    return wholly ? top >= list.top && bottom <= list.bottom : bottom > list.top && top < list.bottom;
  }

  #heading(chapter, title) {
    const field = create("input", { value: title, ariaLabel: "Chapter title", title: "Rename this chapter", dir: "auto" });
    field.onchange = async () => (field.value = title = (await this.onrename(chapter, field.value)) ?? title);
    onEnter(field, () => field.blur());
    return create("li.chapter", field);
  }
}
