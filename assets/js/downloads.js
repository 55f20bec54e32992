// The one control for downloads: a link, and a menu of formats that remembers the user's choice.

import { create } from "./dom.js";
import { recall, remember } from "./memory.js";
import { BASE, LOST, trouble } from "./server.js";

const IS_CHROMIUM = "userAgentData" in navigator;
const AUDIO = "audio";
const KINDS = { txt: "text", srt: "subtitles", vtt: "subtitles", json: "data", md: "text", docx: "Word", m4b: "audiobook", zip: "chapters" };

export class Downloads {
  waitFor = null; // gives a promise that settles when the edits are saved, with false if they are not
  #root;
  #link = create("a", { download: "" }, "Download");
  #menu = create("select", { ariaLabel: "Format" });

  constructor(root, messages) {
    this.#root = Object.assign(root, { className: "download", hidden: true });
    root.replaceChildren(this.#link, this.#menu);
    downloadOnClick(this.#link, messages, () => this.waitFor?.());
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
}

// The click that leaves a field is often the one that asks for the file, so it waits until the edits are `saved`.
export function downloadOnClick(link, messages, saved = null) {
  link.onclick = async (event) => {
    event.preventDefault();
    if (event.detail > 1 || (await saved?.()) === false) return;
    if (IS_CHROMIUM) messages.attempt("download", () => downloadInFrame(link.href));
    else create("a", { href: link.href, download: "" }).click();
  };
}

// If the user has gone on past a certificate's warning, Chromium cancels a link's download whenever it needs a new
// connection, but not a frame's. A frame tells nothing of a download that starts, so the promise can only reject.
async function downloadInFrame(address) {
  const frame = create("iframe", { hidden: true, src: address });
  await new Promise((resolve) => document.body.append(Object.assign(frame, { onload: resolve })));
  const refusal = new Response(frame.contentDocument?.querySelector("pre")?.textContent);
  frame.remove();
  const content = await refusal.json().catch(() => null);
  throw new Error((await trouble()) ?? content?.detail ?? LOST);
}
