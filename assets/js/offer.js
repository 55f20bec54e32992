// The offer of a better model, until the user has answered it. Other work goes on during its download.

import { recall, remember } from "./memory.js";
import { Socket } from "./socket.js";

const ANSWERED = "transcribe.offer answered";

export class Offer {
  #parts;
  #socket = null;

  // Calls `onready()` when the model is there.
  constructor(parts, onready) {
    this.#parts = parts;
    const { offerText, offerYes, offerNo } = parts;
    const fail = ({ text }) => {
      [offerText.textContent, offerYes.hidden, this.#socket] = [text, false, null];
    };
    const handlers = {
      progress: ({ text }) => (offerText.textContent = text),
      error: fail,
      dropped: fail,
      done: ({ completed }) => completed && (this.#close(), onready()),
    };
    offerYes.onclick = () => {
      offerYes.hidden = true;
      this.#socket = new Socket("better_transcriber", {}, (type, message) => handlers[type]?.(message));
    };
    offerNo.onclick = () => this.#close();
  }

  // With no `text`, there is nothing to offer.
  show(text) {
    if (this.#socket) return;
    this.#parts.offer.hidden = !text || recall(ANSWERED);
    this.#parts.offerText.textContent = text;
  }

  #close() {
    this.#socket?.close();
    remember(ANSWERED, true);
    this.#parts.offer.hidden = true;
  }
}
