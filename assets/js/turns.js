// A call's transcript.

import { clock, create, following, smallPrint } from "./dom.js";

export class Turns {
  #list;
  #elements = new Map(); // by id
  #coming = create("div.coming"); // typed turns that are on their way, and the sign of an answer
  #thinking = create("div.thinking.agent", { hidden: true }, "Thinking…");

  constructor(list) {
    this.#list = list;
  }

  // `earlier` are the turns of the call that the next one continues.
  clear(earlier = []) {
    this.#elements.clear();
    this.#thinking.hidden = true;
    this.#list.replaceChildren(...earlier.map((turn) => fill(bubble(turn.speaker, "earlier", "earlier"), turn)));
    this.#placeComing();
    this.#list.scrollTop = this.#list.scrollHeight;
  }

  // A turn is sent again as it grows. Its speaker is "user" or "agent".
  show(turn) {
    following(this.#list, () => {
      if (!this.#elements.has(turn.id)) this.#elements.set(turn.id, this.#insert(turn));
      fill(this.#elements.get(turn.id), turn).dataset.end = turn.end;
      if (turn.speaker === "agent") this.#thinking.hidden = true;
      this.#placeComing();
    });
  }

  set unsent(texts) {
    this.#coming.replaceChildren(...texts.map((text) => create("p.unsent.user", text)));
    following(this.#list, () => this.#placeComing());
  }

  set thinking(on) {
    this.#thinking.hidden = !on;
    following(this.#list, () => this.#placeComing());
  }

  // Seconds from the last question to its answer, if the call ends with such a pair.
  get lastWait() {
    const [question, answer] = [...this.#list.querySelectorAll(".turn")].slice(-2);
    const seconds = question.matches(".user") && answer?.matches(".agent") && answer.dataset.start - question.dataset.end;
    return seconds > 0 ? seconds : null;
  }

  #placeComing() {
    if (this.#thinking.hidden) this.#thinking.remove();
    else this.#list.append(this.#thinking);
    if (this.#coming.firstChild) this.#list.append(this.#coming);
    else this.#coming.remove();
  }

  #insert(turn) {
    const element = bubble(turn.speaker, clock(turn.start));
    element.dataset.start = turn.start;
    const later = [...this.#list.children].find((other) => other.dataset.start > turn.start);
    return this.#list.insertBefore(element, later ?? null);
  }
}

function bubble(speaker, when, className = "") {
  const name = { user: "You", agent: "Agent" }[speaker] ?? "Note";
  return create("div", { className: `turn ${speaker} ${className}` }, smallPrint(name, when), create("p"));
}

function fill(element, { text, sources }) {
  element.querySelector("p").textContent = text;
  for (const source of sources.slice(element.querySelectorAll(".source").length)) {
    element.append(create("blockquote.source", create("cite", [source.note, source.heading].filter(Boolean).join(" · ")), source.text));
  }
  return element;
}
