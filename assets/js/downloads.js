// The one control for downloads: a link, and a menu of formats that remembers the user's choice.

import { create } from "./dom.js";
import { recall, remember } from "./memory.js";
import { BASE } from "./server.js";

const AUDIO = "audio";
const KINDS = { txt: "text", srt: "subtitles", vtt: "subtitles", json: "data", md: "text", docx: "Word", m4b: "audiobook", zip: "chapters" };

export class Downloads {
  waitFor = null; // gives a promise that settles when the edits are saved, with false if they are not
  #root;
  #link = create("a", { download: "", onclick: (event) => this.#afterSaving(event) }, "Download");
  #menu = create("select", { ariaLabel: "Format" });

  constructor(root) {
    this.#root = Object.assign(root, { className: "download", hidden: true });
    root.replaceChildren(this.#link, this.#menu);
  }

  // The first of the `formats` is the default. `address(format)` is for files other than the entry's exports.
  offer(entryId, formats, address = (format) => `${BASE}/history/${entryId}/export/${format}`) {
    const [menu, key] = [this.#menu, `download.${formats[0]}`];
    menu.replaceChildren(...formats.map((format) => new Option(`${format.toUpperCase()} ${KINDS[format] ?? AUDIO}`, format)));
    if (formats.includes(recall(key))) menu.value = recall(key);
    menu.onchange = () => {
      remember(key, menu.value);
      this.#link.href = address(menu.value);
    };
    this.#link.href = address(menu.value);
    this.#root.hidden = !formats.length;
  }

  hide() {
    this.#root.hidden = true;
  }

  // The click that leaves a field is often the one that asks for the file.
  async #afterSaving(event) {
    if (!this.waitFor || !event.isTrusted) return;
    event.preventDefault();
    if (event.detail < 2 && (await this.waitFor()) !== false) this.#link.click();
  }
}
