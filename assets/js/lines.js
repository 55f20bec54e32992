// A transcript's lines in the page: showing them, moving among them, and typing in them.

import { clock, create, following, onEnter } from "./dom.js";

const COLOURS = 6; // of speakers, as in transcribe.css
const BLOCK_LINES = 100; // the browser lays out only the blocks that are near the screen

export class Lines {
  all = []; // {text, start, end, speaker, unsaved, doubts: [start, end, time] of each doubtful word}
  speakers = []; // in the order in which they first speak
  onplay = (_index, _toggles, _time) => {}; // the user wants to hear a line
  onedit = (_correction) => {};
  #list;
  #rows = [];
  #tentative = create("span.tentative");
  #chooser = create("div.chooser");
  #editable = false;
  #marked = null; // the row that is heard
  #stop = null; // the one row that the Tab key stops at
  #pressedInEdit = false;
  #doubts = new Highlight();
  #doubt = { line: -1, start: 0 }; // the one that the user went to last

  constructor(list) {
    this.#list = list;
    CSS.highlights.set("doubtful", this.#doubts);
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
    this.#doubts.clear();
    this.#doubt = { line: -1, start: 0 };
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

  // All the lines, as they are stored. One that is the same object as before is not touched.
  replace(lines) {
    this.#tentative.remove();
    for (const row of this.#rows.splice(lines.length)) {
      this.#markDoubts(row, []);
      (row.previousSibling || row.nextSibling ? row : row.parentElement).remove();
    }
    const speakers = [...new Set(lines.map(({ speaker }) => speaker))].filter(Boolean);
    const shown = speakers.join("\n") === this.speakers.join("\n") ? this.all : []; // else colours change
    [this.all, this.speakers] = [[...lines], speakers];
    lines.forEach((line, index) => line === shown[index] || this.#set(index, line));
    this.#list.classList.toggle("labelled", speakers.length > 0);
  }

  textOf(index) {
    return this.#rows[index].querySelector(".final");
  }

  // Of some characters of a line, if it has them.
  range(index, start, end) {
    const node = this.textOf(index).firstChild;
    if (!node?.data) return null;
    const units = (characters) => [...node.data].slice(0, characters).join("").length; // of UTF-16
    return new StaticRange({ startContainer: node, startOffset: units(start), endContainer: node, endOffset: units(end) });
  }

  // Plays the next doubtful word after the line that has the focus, and selects it for typing.
  nextDoubt() {
    const focused = this.#rows.indexOf(document.activeElement.closest(".line"));
    const from = focused < 0 || focused === this.#doubt.line ? this.#doubt : { line: focused, start: -1 };
    const all = this.all.flatMap(({ doubts = [] }, line) => doubts.map(([start, end, time]) => ({ line, start, end, time })));
    const next = all.find(({ line, start }) => line > from.line || (line === from.line && start > from.start)) ?? all[0];
    if (!next) return;
    const { startContainer: node, startOffset, endOffset } = this.range(next.line, next.start, next.end);
    this.#doubt = next;
    this.textOf(next.line).focus({ preventScroll: true });
    getSelection().setBaseAndExtent(node, startOffset, node, endOffset);
    this.reveal(next.line);
    this.onplay(next.line, null, next.time);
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
    if (!this.#inView(row, row.offsetHeight)) this.#list.scrollTop += this.#topOf(row) - this.#list.clientHeight / 4;
  }

  // Reports what has been typed into a line.
  commit(field = this.#typing) {
    const line = this.#rows.indexOf(field?.closest(".line"));
    if (line < 0 || !field.typed) return;
    field.typed = false;
    const text = field.textContent.trim().split(/\s+/).join(" ");
    if (text === this.all[line].text) this.#set(line, this.all[line]);
    else this.onedit({ type: "text", line, text });
  }

  get #typing() {
    return this.#list.querySelector(".final:focus");
  }

  #topOf(row) {
    return row.getBoundingClientRect().top - this.#list.getBoundingClientRect().top;
  }

  #inView(row, pixels) {
    const top = this.#topOf(row);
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
    const doubts = words.firstChild.typed ? [] : (line.doubts ?? []);
    this.#markDoubts(row, doubts.map(([start, end]) => this.range(index, start, end)));
  }

  #markDoubts(row, ranges) {
    for (const range of row.doubts ?? []) this.#doubts.delete(range);
    for (const range of (row.doubts = ranges)) this.#doubts.add(range);
  }

  #newRow() {
    const oninput = () => {
      text.typed = true;
      this.#markDoubts(row, []);
    };
    const text = create("span.final", { tabIndex: -1, dir: "auto", spellcheck: false, oninput });
    const who = create("button.who", { tabIndex: -1, title: "Change the speaker" });
    const row = create("div.line", { tabIndex: -1 }, create("time"), who, create("span.words", text));
    this.#allowTyping(row);
    this.#stopAt(this.#stop ?? row);
    const block = this.#rows.length % BLOCK_LINES ? this.#rows.at(-1).parentElement : this.#list.appendChild(create("div.lines-block"));
    return block.appendChild(row);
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
        target.typed = false;
        this.#set(index, this.all[index]);
        row.focus();
      },
    };
    const rowKeys = {
      ArrowUp: () => this.#rows[index - 1]?.focus(),
      ArrowDown: () => this.#rows[index + 1]?.focus(),
      Enter: () => this.onplay(index, true),
      e: () => this.#editable && this.#startTyping(index),
      n: () => this.#editable && this.nextDoubt(),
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
      const button = create("button", { onclick: () => choose(name) }, name);
      button.onmousedown = (event) => event.preventDefault(); // Safari would give the focus to the row
      button.dataset.colour = this.colourOf(name);
      return button;
    });
    const other = create("input", { placeholder: "Someone else", ariaLabel: "Someone else" });
    onEnter(other, () => choose(other.value.trim()));
    this.#chooser.replaceChildren(create("span", "Said by"), ...buttons, other);
    this.#rows[line].append(this.#chooser);
    this.#chooser.hidden = false;
    this.#chooser.children[1].focus();
  }
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
