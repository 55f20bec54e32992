// What a panel tells the user: its status, its progress, and notices and errors with their remedies.

import { create } from "./dom.js";

const WEB_ADDRESS = /(https:\/\/huggingface\.co\/[\w./-]*\w)/;
const MAX_SHOWN = 4;

export class Messages {
  #parts;

  constructor(parts) {
    this.#parts = parts;
  }

  status(text) {
    this.#parts.status.textContent = text;
    this.#parts.progress.hidden = true;
  }

  progress({ text, fraction = null }) {
    const { status, progress } = this.#parts;
    if (status.textContent !== text) status.textContent = text;
    progress.hidden = false;
    if (fraction === null) progress.removeAttribute("value");
    else progress.value = fraction;
  }

  // `kind` is "info", "warning" or "error". A message replaces an earlier one with the same code.
  show(kind, { code, text }, remedy) {
    this.remove(code);
    const box = create("div", `message ${kind}`);
    box.dataset.code = code;
    box.setAttribute("role", kind === "info" ? "status" : "alert");
    box.appendChild(create("p", "")).append(...text.split(WEB_ADDRESS).map(linkIfOdd));
    if (remedy) {
      box.appendChild(create("button", "small", remedy.label)).onclick = () => {
        box.remove();
        remedy.action();
      };
    }
    const { messages } = this.#parts;
    if (messages.children.length >= MAX_SHOWN) messages.firstChild.remove();
    messages.append(box);
  }

  has(code) {
    return Boolean(this.#find(code));
  }

  remove(code) {
    this.#find(code)?.remove();
  }

  #find(code) {
    return [...this.#parts.messages.children].find((box) => box.dataset.code === code);
  }

  clear() {
    this.#parts.messages.replaceChildren();
  }
}

function linkIfOdd(text, index) {
  if (index % 2 === 0) return text;
  return Object.assign(create("a", "", text), { href: text, target: "_blank", rel: "noreferrer" });
}
