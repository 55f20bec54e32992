// The Speak tab's books: the open one with its chapters to tick, rename and correct, and the shelf of the others.

import { create } from "./dom.js";
import { recall, remember } from "./memory.js";
import { confirm } from "./question.js";
import { ask } from "./server.js";

const SAVE_MS = 600; // after the last key
const RETRY_MS = 3000;

export class Book {
  id = null; // on the shelf, of the open one
  title = null;
  #parts;
  #messages;
  #chapters = []; // with what was left out, in reading order
  #edited = -1; // the index of the one whose text is shown
  #unsaved = recall("speak.corrections") ?? {}; // by book, then by index. They outlast a reload
  #saving = Promise.resolve();
  #timer = 0;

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
    await this.save();
    const { title, author, length, parts } = await ask(`/books/${id}`);
    [this.id, this.title, this.#chapters, this.#edited] = [id, title, parts, -1];
    remember("speak.book", id);
    const count = parts.filter(({ number }) => number).length;
    const facts = [author, `${count} chapter${count === 1 ? "" : "s"}`, `about ${length}`].filter(Boolean);
    this.#parts.bookTitle.replaceChildren(title, " ", create("small", "", facts.join(" · ")));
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
    Object.assign(((this.#unsaved[this.id] ??= {})[index] ??= {}), fields);
    remember("speak.corrections", this.#unsaved);
    this.#saveAfter(SAVE_MS);
  }

  // As `change`, for one that the user made elsewhere.
  follow(index, fields) {
    this.change(index, fields);
    this.#draw();
  }

  // Settles when the app has every change.
  save() {
    const send = async () => {
      for (const id of Object.keys(this.#unsaved)) {
        const sent = JSON.stringify(this.#unsaved[id]);
        await ask(`/books/${id}`, JSON.parse(sent)).catch((error) => {
          if (error.status !== 400 || id === this.id) throw error; // else the book has been deleted
        });
        if (sent === JSON.stringify(this.#unsaved[id])) delete this.#unsaved[id];
      }
      remember("speak.corrections", Object.keys(this.#unsaved).length ? this.#unsaved : null);
      this.#messages.remove("book");
    };
    return (this.#saving = this.#saving.then(send, send));
  }

  #saveAfter(delay) {
    const retry = (error) => {
      this.#report({ message: `The changes to the book are not saved yet. ${error.message}` });
      this.#saveAfter(RETRY_MS);
    };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save().catch(retry), delay);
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
    const tick = Object.assign(create("input", ""), { type: "checkbox", checked: spoken });
    tick.onchange = () => this.change(index, { spoken: tick.checked });
    const label = create("label", number ? "" : "left-out");
    const facts = number ? length : `left out as ${kind} · ${length}`;
    label.append(tick, create("bdi", "", number ? `${number}. ${title}` : title), create("small", "", facts));
    const edit = create("button", "link", index === this.#edited ? "Done" : "Edit");
    edit.ariaDescription = title;
    edit.onclick = () => {
      this.#edited = index === this.#edited ? -1 : index;
      this.#draw();
      (this.#edited < 0 ? this.#parts.chapters.children[index].lastChild : this.#parts.chapterTitle).focus();
    };
    const row = create("li", "");
    row.append(label, edit);
    return row;
  }

  async #listShelf() {
    const books = await ask("/books").catch(() => []);
    this.#parts.shelf.hidden = !books.length || Boolean(this.id);
    this.#parts.shelf.replaceChildren(...books.map(({ id, title }) => this.#shelved(id, title)));
  }

  #shelved(id, title) {
    const [chip, open, remove] = [create("span", "chip"), create("button", "", title), create("button", "", "×")];
    open.onclick = () => this.open(id).catch((error) => this.#report(error));
    remove.ariaLabel = `Delete ${title}`;
    remove.onclick = async () => {
      if (!(await confirm(`Delete “${title}” with your corrections? Its speech stays in History.`, "Delete"))) return;
      await ask(`/books/${id}/remove`, {}).catch((error) => this.#report(error));
      this.#listShelf();
    };
    chip.append(open, remove);
    return chip;
  }
}
