// What a panel tells the user: its status, its progress, and one line for notices and errors.

import { create } from "./dom.js";

const WEB_ADDRESS = /(https:\/\/huggingface\.co\/[\w./-]*\w)/;
const MAX_NOTICES = 8;

export class Messages {
  #parts;
  #notices = []; // the gravest first, and of those the newest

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

  // `kind` is "error", "warning" or "info". A notice replaces the earlier ones with its code, unless it `adds`
  // to them. One that is `passing` is true only while the work runs. The `remedy` is a button: {label, action}.
  show(kind, { code, text, passing = false, adds = false }, remedy = null) {
    const box = create("div", `message ${kind}`);
    box.dataset.code = code;
    box.setAttribute("role", kind === "info" ? "status" : "alert");
    box.appendChild(create("p", "")).append(...text.split(WEB_ADDRESS).map(linkIfOdd));
    if (remedy) {
      box.appendChild(create("button", "small", remedy.label)).onclick = () => {
        this.remove(code);
        remedy.action();
      };
    }
    box.append(Object.assign(create("button", "dismiss"), { ariaLabel: "Dismiss", onclick: () => this.remove(code) }));
    const rank = kind === "error" ? 0 : remedy ? 1 : kind === "warning" ? 2 : 3;
    const others = this.#notices.filter((notice) => notice.code !== code || (adds && notice.text !== text));
    this.#draw([{ code, text, passing, rank, box }, ...others].sort((one, other) => one.rank - other.rank));
  }

  has(code) {
    return this.#notices.some((notice) => notice.code === code);
  }

  remove(code) {
    if (this.has(code)) this.#draw(this.#notices.filter((notice) => notice.code !== code));
  }

  removePassing() {
    this.#draw(this.#notices.filter(({ passing }) => !passing));
  }

  clear() {
    this.#draw([]);
  }

  #draw(notices, unfolded = false) {
    this.#notices = notices.slice(0, MAX_NOTICES);
    const boxes = this.#notices.map(({ box }, index) => Object.assign(box, { hidden: index > 0 && !unfolded }));
    const fold = create("button", "fold", unfolded ? "Fewer" : `${boxes.length - 1} more`);
    fold.onclick = () => this.#draw(notices, !unfolded);
    this.#parts.messages.replaceChildren(...boxes, ...(boxes.length > 1 ? [fold] : []));
  }
}

function linkIfOdd(text, index) {
  if (index % 2 === 0) return text;
  return Object.assign(create("a", "", text), { href: text, target: "_blank", rel: "noreferrer" });
}
