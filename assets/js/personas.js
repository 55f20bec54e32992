// The Talk tab's personas. The list shows the one that the settings amount to, and choosing one fills them in.

import { confirm } from "./question.js";
import { ask } from "./server.js";

const same = (one, other) => (one ?? "") === (other ?? "");

export class Personas {
  #setup;
  #listed = []; // {name, saved, fields, notes}
  #shown; // the list's value, as this script last saw or set it
  #filling = false;

  // `first` is the list's value when the page loads. The user may have chosen another by now.
  constructor(setup, first) {
    [this.#setup, this.#shown] = [setup, first];
    setup.parts.saving.onsubmit = (event) => {
      event.preventDefault();
      setup.messages.attempt("persona", () => this.#save());
    };
    setup.parts.remove.onclick = () => setup.messages.attempt("persona", () => this.#remove());
  }

  async load() {
    const { personas, damaged } = await ask("/call-setup/personas");
    this.#listed = personas;
    if (damaged.length) this.#setup.messages.show("warning", { code: "damaged", text: damaged.join(" ") });
    else this.#setup.messages.remove("damaged");
    this.follow();
  }

  // Call it after each change of the settings or of the list.
  async follow() {
    const { form, parts } = this.#setup;
    const value = form.values.chosen_persona;
    if (this.#filling || value === undefined || !this.#listed.length) return;
    const chosen = value !== this.#shown && this.#find(value);
    const matching = [this.#find(value), this.#find(parts.name.value.trim()), ...this.#listed.toReversed()];
    const name = matching.find((persona) => persona && this.#holds(persona))?.name ?? "";
    parts.remove.hidden = !this.#find(name)?.saved;
    if (!chosen && name === value) return void (this.#shown = value);
    this.#filling = true;
    if (chosen) await this.#fill(chosen, name !== "");
    else await form.set({ chosen_persona: name });
    this.#shown = chosen ? value : name;
    this.#filling = false;
    this.follow();
  }

  #find(wanted) {
    return this.#listed.find(({ name }) => name === wanted);
  }

  // The model plays no part: "Best for this machine" may be the very one that a persona names.
  #holds({ fields, notes }) {
    const { form, notes: { chosen } } = this.#setup;
    const equal = Object.keys(fields).every((name) => name === "model" || same(fields[name], form.values[name]));
    return equal && notes.toSorted().join() === chosen.toSorted().join();
  }

  // `kept` tells that the present settings are a persona's, so that nothing is lost with them.
  async #fill({ name, saved, fields, notes }, kept) {
    const { form, parts } = this.#setup;
    if (kept) await form.set(fields);
    else if (!(await form.replace(fields))) return;
    if ("voice" in fields) this.#setup.prefer(fields.voice, fields.language);
    parts.name.value = saved ? name : "";
    await this.#setup.notes.select(notes);
  }

  async #save() {
    const body = { ...(await this.#setup.options()), name: this.#setup.parts.name.value };
    const { name, saved } = await ask("/call-setup/personas", body);
    if (!saved) {
      if (!(await confirm(`Replace the persona “${name}” with these settings?`, "Replace"))) return;
      await ask("/call-setup/personas", { ...body, overwrite: true });
    }
    this.#setup.parts.name.value = name;
    await this.#relist(`Saved the persona “${name}”.`, name);
  }

  async #remove() {
    const name = this.#shown;
    if (!(await confirm(`Delete the persona “${name}”?`, "Delete"))) return;
    await ask("/call-setup/personas/remove", { name });
    await this.#relist(`Deleted the persona “${name}”.`, "");
  }

  async #relist(status, name) {
    this.#setup.messages.status(status);
    this.#filling = true;
    try {
      this.#setup.trigger("personas");
      await this.#setup.form.set({ chosen_persona: (this.#shown = name) });
      await this.load();
    } finally {
      this.#filling = false;
    }
    this.follow();
  }
}
