// What a panel tells the user: its status, its progress, and one line for notices and errors.

import { create } from "./dom.js";
import { SILENT } from "./server.js";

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
    const apply = () => {
      this.remove(code);
      remedy.action();
    };
    const box = create(
      `div.message.${kind}`,
      { role: kind === "info" ? "status" : "alert" },
      create("p", text.split(WEB_ADDRESS).map(linkIfOdd)),
      remedy && create("button.small", { onclick: apply }, remedy.label),
      create("button.dismiss", { ariaLabel: "Dismiss", onclick: () => this.remove(code) }),
    );
    box.dataset.code = code;
    const rank = kind === "error" ? 0 : remedy ? 1 : kind === "warning" ? 2 : 3;
    const others = this.#notices.filter((notice) => notice.code !== code || (adds && notice.text !== text));
    this.#draw([{ code, text, passing, rank, box }, ...others].sort((one, other) => one.rank - other.rank));
  }

  // Gives the result of `action()`. If that fails it gives undefined, and shows the error until the next attempt.
  async attempt(code, action) {
    this.remove(code);
    try {
      return await action();
    } catch (error) {
      this.show("error", { code, text: error.message });
    }
  }

  // Shows what any job may tell over its `socket`.
  report(type, message, socket) {
    if (type === "progress") this.progress(message);
    if (type === "error" || type === "dropped") this.show("error", { code: type, ...message });
    if (type === "notice") {
      const passing = message.code === "too_slow";
      this.show(message.warning ? "warning" : "info", { ...message, passing, adds: !passing });
    }
    if (type === "resolved") this.remove(message.code);
    if (type === "stalled") this.show("warning", { code: type, text: `${SILENT} Waiting for it…`, passing: true });
    if (type === "recovered") this.remove("stalled");
    if (type === "consent") {
      this.status("Waiting for your answer.");
      this.show("info", { code: type, text: message.text, passing: true }, { label: "Download it", action: () => socket.send("consent") });
    }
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
    const fold = create("button.fold", { onclick: () => this.#draw(notices, !unfolded) }, unfolded ? "Fewer" : `${boxes.length - 1} more`);
    this.#parts.messages.replaceChildren(...boxes, ...(boxes.length > 1 ? [fold] : []));
  }
}

function linkIfOdd(text, index) {
  return index % 2 ? create("a", { href: text, target: "_blank", rel: "noreferrer" }, text) : text;
}
