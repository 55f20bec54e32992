// The Models tab: a short list for each job. speech/server/page/models.py gives its rows.

import { Component } from "./component.js";
import { definitions } from "./dom.js";
import { confirm } from "./question.js";
import { ask } from "./server.js";

const POLL_MS = 500; // while a download runs
const OWNER_HINT = "A model downloads on first use. An idle one leaves memory when another needs the room.";
const VISITOR_HINT = "Only the owner of this app can download, unload or remove models.";

const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

class ModelsTab extends Component {
  #owner;
  #rows = new Map(); // by the model's name. They are updated in place, which keeps More open and the focus
  #poll;

  constructor(gradio) {
    super(gradio);
    this.#owner = gradio.owner;
    this.parts.hint.textContent = `${this.#owner ? OWNER_HINT : VISITOR_HINT} Memory and speed are estimates.`;
  }

  onShow() {
    this.#load();
  }

  async #load() {
    const [listing, machine] = await Promise.all([ask("/models"), ask("/models/machine")]).catch(() => []);
    clearTimeout(this.#poll);
    if ((!listing || listing.busy) && this.root.clientWidth) this.#poll = setTimeout(() => this.#load(), POLL_MS);
    if (!listing) return; // the page's banner tells why
    this.parts.machine.textContent = machine;
    for (const [job, models] of Object.entries(listing.jobs)) this.#list(this.parts[job], models);
  }

  #list(list, models) {
    const rows = models.map((model) => this.#draw(model));
    if (rows.length !== list.children.length || rows.some((row, index) => row !== list.children[index])) list.replaceChildren(...rows);
  }

  #draw(model) {
    if (!this.#rows.has(model.name)) this.#rows.set(model.name, this.parts.row.content.firstElementChild.cloneNode(true));
    const row = this.#rows.get(model.name);
    const part = (selector) => row.querySelector(selector); // its own comes before those of its helpers
    const write = (selector, text) => Object.assign(part(selector), { textContent: capitalized(text), hidden: !text });
    row.ariaLabel = model.title;
    write("h3", model.title);
    write(".summary", model.summary);
    write(".state", model.state).dataset.state = model.state;
    write(".short", model.caution);
    write(".progress", model.progress?.text ?? "");
    write(".caution", model.failure);
    write(".why", model.why ?? "");
    write("[data-action=download]", model.state === "not downloaded" ? `Download ${model.size}` : "Continue");
    part(".recommended").hidden = !model.recommended;
    part("progress").hidden = !model.progress;
    part("progress").value = model.progress?.fraction ?? 0;
    Object.assign(part("a"), { href: model.page, hidden: !model.page });
    for (const button of part(".line").querySelectorAll("button")) {
      button.hidden = !this.#owner || !model.actions.includes(button.dataset.action);
      button.onclick = () => this.#act(button.dataset.action, model);
    }
    part("dl").replaceChildren(...definitions(Object.entries({ Download: model.size, ...model.facts })));
    this.#list(part(".helpers"), model.helpers ?? []);
    return row;
  }

  async #act(action, { name, title }) {
    if (action === "remove" && !(await confirm(`Delete ${title} from this machine?`, "Delete"))) return;
    await this.messages.attempt("action", () => ask("/models", { action, model: name }));
    this.#load();
  }
}

export const mount = (gradio) => new ModelsTab(gradio);
