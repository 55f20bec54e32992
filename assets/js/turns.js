// A call's transcript.

import { clock, create, following } from "./dom.js";

export class Turns {
  #list;
  #elements = new Map(); // by id

  constructor(list) {
    this.#list = list;
  }

  // `earlier` are the turns of the call that the next one continues.
  clear(earlier = []) {
    this.#elements.clear();
    this.#list.replaceChildren(...earlier.map((turn) => bubble(turn, "earlier", "earlier")));
    this.#list.scrollTop = this.#list.scrollHeight;
  }

  // A turn is sent again as it grows. Its speaker is "user" or "agent".
  show(turn) {
    following(this.#list, () => {
      if (!this.#elements.has(turn.id)) this.#elements.set(turn.id, this.#insert(turn));
      const element = this.#elements.get(turn.id);
      element.lastChild.textContent = turn.text;
      element.dataset.end = turn.end;
    });
  }

  // Seconds from the last question to its answer, if the call ends with such a pair.
  get lastWait() {
    const [question, answer] = [this.#list.lastChild.previousSibling, this.#list.lastChild];
    const seconds = question?.matches(".user") && answer.matches(".agent") && answer.dataset.start - question.dataset.end;
    return seconds > 0 ? seconds : null;
  }

  #insert(turn) {
    const element = bubble(turn, clock(turn.start));
    element.dataset.start = turn.start;
    const later = [...this.#list.children].find((other) => other.dataset.start > turn.start);
    return this.#list.insertBefore(element, later ?? null);
  }
}

function bubble({ speaker, text }, when, className = "") {
  const element = create("div", `turn ${speaker} ${className}`);
  const name = { user: "You", agent: "Agent" }[speaker] ?? "Note";
  element.append(create("small", "", `${name} · ${when}`), create("p", "", text));
  return element;
}
