// A transcript's lines in the page: showing them, moving among them, and typing in them.

import { clock, create, following, onEnter } from "./dom.js";

const COLOURS = 6; // of speakers, as in transcribe.css

export class Lines {
  all = []; // {text, start, end, speaker, unsaved}
  speakers = []; // in the order in which they first speak
  onplay = () => {}; // (index, toggles): the user wants to hear a line
  onedit = () => {}; // (correction)
  #list;
  #rows = [];
  #tentative = create("span", "tentative");
  #chooser = create("div", "chooser");
  #editable = false;
  #marked = null; // the row that is heard
  #stop = null; // the one row that the Tab key stops at
  #pressedInEdit = false;

  constructor(list) {
    this.#list = list;
    list.addEventListener("pointerdown", ({ target }) => (this.#pressedInEdit = target === this.#typing));
    list.onclick = (event) => this.#click(event);
    list.onkeydown = (event) => this.#key(event);
    list.addEventListener("focusin", ({ target }) => this.#stopAt(target.closest(".line") ?? this.#stop));
    list.addEventListener("focusout", ({ target, relatedTarget }) => {
      if (target.matches(".final")) this.commit(target);
      if (this.#chooser.contains(target) && !this.#chooser.contains(relatedTarget)) this.#chooser.hidden = true;
    });
  }

  clear() {
    this.commit();
    [this.all, this.speakers, this.#rows] = [[], [], []];
    this.#marked = this.#stop = null;
    this.editable = false;
    this.#list.replaceChildren();
    this.#list.classList.remove("labelled");
  }

  set editable(editable) {
    if (editable === this.#editable) return;
    this.#editable = editable;
    this.#list.classList.toggle("editable", editable);
    this.#rows.forEach((row) => this.#allowTyping(row));
  }

  // The lines from the index `first` on, as a model writes them. The last may grow.
  add(first, lines, tentative) {
    following(this.#list, () => {
      lines.forEach((line, offset) => this.#set(first + offset, line));
      this.#tentative.textContent = tentative;
      const sameVoice = !this.speakers.length && this.#rows.at(-1)?.querySelector(".words");
      if (tentative) (sameVoice || this.#list).append(this.#tentative);
      else this.#tentative.remove();
    });
  }

  // All the lines, as they are stored. Only those that differ are touched.
  replace(lines) {
    this.#tentative.remove();
    for (const row of this.#rows.splice(lines.length)) row.remove();
    [this.all, this.speakers] = [[], []];
    lines.forEach((line, index) => this.#set(index, line));
    this.#list.classList.toggle("labelled", this.speakers.length > 0);
  }

  textOf(index) {
    return this.#rows[index].querySelector(".final");
  }

  colourOf(speaker) {
    return String(this.speakers.indexOf(speaker) % COLOURS);
  }

  // Marks the line that is heard. The list follows it, unless the user types or has scrolled it away.
  mark(index, { jumped = false } = {}) {
    const [before, row] = [this.#marked, this.#rows[index] ?? null];
    if (row === before && !jumped) return;
    before?.classList.remove("playing");
    row?.classList.add("playing");
    this.#marked = row;
    const busy = this.#typing || this.#chooser.contains(document.activeElement);
    if (row && !busy && (jumped || !before || this.#inView(before, 0))) this.reveal(index);
  }

  // Scrolls the list, and never the page.
  reveal(index) {
    const row = this.#rows[index];
    if (!this.#inView(row, row.offsetHeight)) this.#list.scrollTop = row.offsetTop - this.#list.clientHeight / 4;
  }

  // Reports what has been typed into a line.
  commit(field = this.#typing) {
    const line = this.#rows.indexOf(field?.closest(".line"));
    if (line < 0 || !field.typed) return;
    field.typed = false;
    const text = field.textContent.trim().split(/\s+/).join(" ");
    if (text !== this.all[line].text) this.onedit({ type: "text", line, text });
  }

  get #typing() {
    return this.#list.querySelector(".final:focus");
  }

  #inView(row, pixels) {
    const top = row.offsetTop - this.#list.scrollTop;
    return top + row.offsetHeight >= pixels && top + pixels <= this.#list.clientHeight;
  }

  #set(index, line) {
    const row = (this.#rows[index] ??= this.#newRow());
    if (line.speaker && !this.speakers.includes(line.speaker)) {
      this.speakers.push(line.speaker);
      this.#list.classList.add("labelled");
    }
    this.all[index] = line;
    const [time, who, words] = row.children;
    write(time, clock(line.start));
    write(who, line.speaker ?? "");
    if (!words.firstChild.typed) write(words.firstChild, line.text);
    const colour = this.colourOf(line.speaker);
    if (who.dataset.colour !== colour) who.dataset.colour = colour;
    row.classList.toggle("unsaved", Boolean(line.unsaved));
  }

  #newRow() {
    const row = Object.assign(create("div", "line"), { tabIndex: -1 });
    const who = Object.assign(create("button", "who"), { tabIndex: -1, title: "Change the speaker" });
    const text = Object.assign(create("span", "final"), { tabIndex: -1, dir: "auto", spellcheck: false });
    text.oninput = () => (text.typed = true);
    row.append(create("time", ""), who, create("span", "words"));
    row.lastChild.append(text);
    this.#allowTyping(row);
    this.#stopAt(this.#stop ?? row);
    return this.#list.appendChild(row);
  }

  #allowTyping(row) {
    row.children[1].disabled = !this.#editable;
    row.children[2].firstChild.setAttribute("contenteditable", this.#editable ? "plaintext-only" : "false");
  }

  #stopAt(row) {
    if (this.#stop) this.#stop.tabIndex = -1;
    if ((this.#stop = row)) row.tabIndex = 0;
  }

  #click({ target, detail }) {
    const index = this.#rows.indexOf(target.closest(".line"));
    if (index < 0 || this.#chooser.contains(target)) return;
    if (target.matches(".who")) return this.#chooseSpeaker(index);
    if (detail > 1 || this.#pressedInEdit || !getSelection().isCollapsed) return;
    this.onplay(index, target !== this.#typing);
  }

  #key(event) {
    const { key, target } = event;
    const row = target.closest(".line");
    const index = this.#rows.indexOf(row);
    if (!row || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    const typingKeys = {
      Enter: () => (event.shiftKey ? this.onplay(index, null) : row.focus()),
      Escape: () => {
        Object.assign(target, { typed: false, textContent: this.all[index].text });
        row.focus();
      },
    };
    const rowKeys = {
      ArrowUp: () => this.#rows[index - 1]?.focus(),
      ArrowDown: () => this.#rows[index + 1]?.focus(),
      Enter: () => this.onplay(index, true),
      e: () => this.#editable && this.#startTyping(index),
      s: () => this.#editable && this.#chooseSpeaker(index),
    };
    const keys = target === row ? rowKeys : target === this.#typing ? typingKeys : { Escape: () => row.focus() };
    const action = keys[key.length === 1 ? key.toLowerCase() : key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #startTyping(index) {
    this.textOf(index).focus();
    getSelection().selectAllChildren(this.textOf(index));
    getSelection().collapseToEnd();
  }

  #chooseSpeaker(line) {
    const choose = (speaker) => {
      this.#rows[line].focus();
      this.#chooser.hidden = true;
      if (speaker !== (this.all[line].speaker ?? "")) this.onedit({ type: "speaker", line, speaker });
    };
    const buttons = this.speakers.map((name) => {
      const button = Object.assign(create("button", "", name), { onclick: () => choose(name) });
      button.onmousedown = (event) => event.preventDefault(); // Safari would give the focus to the row
      button.dataset.colour = this.colourOf(name);
      return button;
    });
    const other = Object.assign(create("input", ""), { placeholder: "Someone else", ariaLabel: "Someone else" });
    onEnter(other, () => choose(other.value.trim()));
    this.#chooser.replaceChildren(create("span", "", "Said by"), ...buttons, other);
    this.#rows[line].append(this.#chooser);
    this.#chooser.hidden = false;
    this.#chooser.children[1].focus();
  }
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
