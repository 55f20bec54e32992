// Find and replace in a stored transcript. The app does the finding, so the count is what gets replaced.

import { onEnter } from "./dom.js";
import { ask } from "./server.js";

const TYPING_MS = 200;
const MAX_HIGHLIGHTS = 500; // around the present match

export class Finder {
  #parts;
  #lines;
  #entry = null;
  #places = []; // [line, start, end], in characters of its text
  #present = 0;
  #asked = 0; // counts searches: only the latest one's answer is shown
  #typing;

  // `correct(correction)` tells whether it was saved.
  constructor(parts, lines, correct) {
    [this.#parts, this.#lines] = [parts, lines];
    const { finder, find, matchCase, next, replacement, replace, found } = parts;
    find.oninput = matchCase.onchange = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#search(true), TYPING_MS);
    };
    finder.ontoggle = () => {
      if (finder.open) find.focus();
      this.#search(true);
    };
    onEnter(find, ({ shiftKey }) => this.#step(shiftKey ? -1 : 1));
    next.onclick = () => this.#step(1);
    replace.onclick = async () => {
      const count = await this.#search();
      if (!count || !(await correct({ type: "replace", ...this.#query, new: replacement.value }))) return;
      await this.#search();
      found.textContent = `Replaced ${count.toLocaleString("en")}`;
    };
  }

  // Call it whenever the stored text has changed. With null, there is none.
  refresh(entry) {
    this.#entry = entry;
    this.#search();
  }

  get #query() {
    return { old: this.#parts.find.value, match_case: this.#parts.matchCase.checked };
  }

  async #search(fromTheTop = false) {
    clearTimeout(this.#typing);
    const { finder, found, next, replace } = this.#parts;
    const [asked, wanted] = [++this.#asked, this.#entry && finder.open && this.#query.old.trim()];
    const places = wanted ? await ask(`/transcripts/${this.#entry}/find`, this.#query).catch((error) => error) : [];
    if (asked !== this.#asked) return places.length;
    this.#places = places instanceof Error ? [] : places;
    next.disabled = replace.disabled = !this.#places.length;
    found.textContent = places.message ?? (wanted ? "No match" : "");
    if (fromTheTop) this.#present = 0;
    this.#step(0, fromTheTop);
    return places.length;
  }

  #step(by, reveal = true) {
    const count = this.#places.length;
    this.#present = (this.#present + by + count) % count || 0;
    const first = Math.max(0, this.#present - MAX_HIGHLIGHTS / 2);
    this.#highlight("match", this.#places.slice(first, first + MAX_HIGHLIGHTS));
    this.#highlight("present-match", this.#places.slice(this.#present, this.#present + 1));
    if (!count) return;
    this.#parts.found.textContent = `${(this.#present + 1).toLocaleString("en")} of ${count.toLocaleString("en")}`;
    if (reveal) this.#lines.reveal(this.#places[this.#present][0]);
  }

  #highlight(name, places) {
    const ranges = places.flatMap(([line, start, end]) => this.#lines.range(line, start, end) ?? []);
    CSS.highlights?.set(name, new Highlight(...ranges));
  }
}
