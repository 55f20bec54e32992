// The Speak tab's books: the open one with its chapters to tick, rename and correct, and the shelf of the others.

import { create, smallPrint } from "./dom.js";
import { inBrowser, recall, remember } from "./memory.js";
import { Outbox } from "./outbox.js";
import { confirm } from "./question.js";
import { ask } from "./server.js";

const SAVE_MS = 600; // after the last key

export class Book {
  id = null; // on the shelf, of the open one
  title = null;
  #parts;
  #messages;
  #chapters = []; // with what was left out, in reading order
  #edited = -1; // the index of the one whose text is shown
  #outbox = new Outbox("speak.edits", (id, { parts }) => ask(`/books/${id}`, parts), () => this.#showFailure(), inBrowser);

  constructor(parts, messages) {
    [this.#parts, this.#messages] = [parts, messages];
    const tickAll = (spoken) => {
      this.#chapters.forEach(({ number }, index) => (number || !spoken) && this.change(index, { spoken }));
      this.#draw();
    };
    parts.all.onclick = () => tickAll(true);
    parts.none.onclick = () => tickAll(false);
    parts.closeBook.onclick = () => this.close();
    parts.chapterText.oninput = () => this.change(this.#edited, { text: parts.chapterText.value });
    parts.chapterTitle.onchange = () => {
      const title = parts.chapterTitle.value.trim();
      if (title) this.change(this.#edited, { title });
      this.#draw();
    };
  }

  // The book that was open before a reload. An earlier release kept its ticks, and one chapter, in the form.
  async restore(form) {
    const [id, ticks] = [recall("speak.book"), recall("speak.chapters")];
    if (!id) return this.#listShelf();
    await this.open(id).catch((error) => (error.status === 404 ? this.close() : this.#report(error)));
    if (!ticks || !this.id) return;
    this.#chapters.forEach(({ number }, index) => this.change(index, { spoken: ticks.includes(number) }));
    this.change((recall("speak.chapter") ?? 1) - 1, { text: (await form.read()).text });
    remember("speak.chapters", null);
    this.#draw();
  }

  async open(id) {
    await this.#outbox.flush();
    const { title, author, length, parts } = await ask(`/books/${id}`);
    [this.id, this.title, this.#chapters, this.#edited] = [id, title, parts, -1];
    remember("speak.book", id);
    for (const [index, fields] of Object.entries(this.#unsaved)) this.change(index, fields);
    const count = parts.filter(({ number }) => number).length;
    this.#parts.bookTitle.replaceChildren(title, " ", smallPrint(author, `${count} chapter${count === 1 ? "" : "s"}`, `about ${length}`));
    this.#draw();
  }

  // It stays on the shelf, with its corrections.
  close() {
    this.id = this.title = null;
    remember("speak.book", null);
    this.#parts.book.hidden = true;
    this.#listShelf();
  }

  textOf(index) {
    return this.#chapters[index]?.text;
  }

  // Gives a chapter a new `title`, `text` or tick, which is saved soon.
  change(index, fields) {
    if (!this.#chapters[index]) return;
    Object.assign(this.#chapters[index], fields);
    const parts = this.#unsaved;
    this.#outbox.add(this.id, { parts: { ...parts, [index]: { ...parts[index], ...fields } } }, SAVE_MS);
  }

  // As `change`, for one that the user made elsewhere.
  follow(index, fields) {
    this.change(index, fields);
    this.#draw();
  }

  // Fails unless the app has every change to the open one.
  async save() {
    await this.#outbox.flush();
    const [{ trouble = "" } = {}] = this.#outbox.of(this.id);
    if (trouble) throw new Error(trouble);
  }

  // The open one's changes, by the index of their part.
  get #unsaved() {
    return this.#outbox.of(this.id)[0]?.correction.parts ?? {};
  }

  #showFailure() {
    const [edit] = this.#outbox.failed.filter(({ entry, refused }) => entry === this.id || !refused);
    if (edit) this.#report({ message: `The changes to the book are not saved yet. ${edit.trouble}` });
    else this.#messages.remove("book");
  }

  #report({ message }) {
    this.#messages.show("error", { code: "book", text: message });
  }

  #draw() {
    const { book, shelf, chapters, chapter, chapterTitle, chapterText } = this.#parts;
    chapters.replaceChildren(...this.#chapters.map((part, index) => this.#row(part, index)));
    const edited = this.#chapters[this.#edited];
    [book.hidden, shelf.hidden, chapter.hidden] = [false, true, !edited];
    if (edited) chapterTitle.value = edited.title;
    if (edited && chapterText.value !== edited.text) chapterText.value = edited.text;
  }

  #row({ number, kind, title, length, spoken }, index) {
    const tick = create("input", { type: "checkbox", checked: spoken, onchange: () => this.change(index, { spoken: tick.checked }) });
    const facts = smallPrint(!number && `left out as ${kind}`, length);
    const label = create(number ? "label" : "label.left-out", tick, create("bdi", number ? `${number}. ${title}` : title), facts);
    const onclick = () => {
      this.#edited = index === this.#edited ? -1 : index;
      this.#draw();
      (this.#edited < 0 ? this.#parts.chapters.children[index].lastChild : this.#parts.chapterTitle).focus();
    };
    return create("li", label, create("button.link", { ariaDescription: title, onclick }, index === this.#edited ? "Done" : "Edit"));
  }

  async #listShelf() {
    const books = await ask("/books").catch(() => []);
    this.#parts.shelf.hidden = !books.length || Boolean(this.id);
    this.#parts.shelf.replaceChildren(...books.map(({ id, title }) => this.#shelved(id, title)));
  }

  #shelved(id, title) {
    const remove = async () => {
      if (!(await confirm(`Delete “${title}” with your corrections? Its speech stays in History.`, "Delete"))) return;
      this.#outbox.remove(...this.#outbox.of(id));
      await this.#messages.attempt("book", () => ask(`/books/${id}/remove`, {}));
      this.#listShelf();
    };
    const open = create("button", { onclick: () => this.#messages.attempt("book", () => this.open(id)) }, title);
    return create("span.chip", open, create("button", { ariaLabel: `Delete ${title}`, onclick: remove }, "×"));
  }
}
