// A tab's Gradio controls, by name. Reading, filling and remembering them needs no answer from the app.
// Only a value that differs from its default is remembered, so a new default reaches those who chose nothing.

import { recall, remember } from "./memory.js";
import { confirm } from "./question.js";
import { mounted, register, triggerInTab } from "./tabs.js";

const forms = new Map();
const same = (one, other) => JSON.stringify(one ?? "") === JSON.stringify(other ?? "");

// A box for a number holds text. What is no number stays text, so that the app's error can name the field.
function toNumber(text) {
  const typed = `${text ?? ""}`.trim();
  if (!typed) return null;
  return Number.isFinite(Number(typed)) && Math.abs(Number(typed)) <= Number.MAX_SAFE_INTEGER ? Number(typed) : typed;
}

function parse({ number, whole }, value) {
  if (whole && typeof value === "number") return Math.round(value);
  return number ? toNumber(value) : value;
}

export function form(tab) {
  if (!forms.has(tab)) forms.set(tab, new Form(tab));
  return forms.get(tab);
}

class Form {
  values = {}; // as last seen
  recalled = {}; // those that were remembered when the page loaded
  #tab;
  #controls = null; // {name, label, standard, remembered, draft, number, whole}, in the order of Gradio's values
  #restored = false;
  #pending = {}; // the values that are about to be filled in
  #lastSet = {}; // the values that scripts have given, which the user did not type
  #readers = [];
  #setters = [];
  #watchers = [];

  constructor(tab) {
    this.#tab = tab;
  }

  // The values as they are now. `values` may lag: a control that is not drawn fires no event.
  async read() {
    await mounted(`${this.#tab} form`);
    return new Promise((resolve) => {
      this.#readers.push(resolve);
      triggerInTab(this.#tab, "read");
    });
  }

  // Null gives a control its default. Names that the form lacks are ignored.
  async set(values) {
    await mounted(`${this.#tab} form`);
    Object.assign(this.#pending, values);
    Object.assign(this.#lastSet, values);
    return new Promise((resolve) => {
      this.#setters.push(resolve);
      triggerInTab(this.#tab, "fill");
    });
  }

  // As `set`, but asks first if text that the user has typed would be lost. Tells whether they agreed.
  async replace(values) {
    const present = await this.read();
    const lost = this.#controls.filter(({ name, draft, standard }) => {
      const safe = ["", standard, values[name], this.#lastSet[name]];
      return draft && name in values && !safe.some((text) => same(text, present[name]));
    });
    const labels = lost.map(({ label }) => `“${label}”`).join(" and ");
    if (lost.length && !(await confirm(`Replace what you have typed under ${labels}?`, "Replace"))) return false;
    await this.set(values);
    return true;
  }

  // Calls `listener(values)` after each change, and at once if the form is filled already.
  watch(listener) {
    this.#watchers.push(listener);
    if (this.#restored) listener(this.values);
  }

  // The rest is called by the events of ui/shell.py.

  takeChanges(controls, unchanged) {
    const changes = this.#controls ? this.#pending : (this.recalled = this.#recall(controls));
    this.#controls = controls;
    this.#pending = {};
    return controls.map(({ name, standard, number }) => {
      if (!(name in changes)) return unchanged;
      return number ? `${changes[name] ?? standard ?? ""}` : (changes[name] ?? standard);
    });
  }

  filled(values) {
    this.#restored = true;
    register(`${this.#tab} form`, this);
    this.changed(values);
    if (!Object.keys(this.#pending).length) for (const resolve of this.#setters.splice(0)) resolve();
    triggerInTab(this.#tab, "filled");
  }

  changed(values) {
    if (!this.#restored) return;
    const before = this.values;
    this.values = Object.fromEntries(this.#controls.map((control, index) => [control.name, parse(control, values[index])]));
    const changed = this.#controls.filter(({ name }) => !(name in before) || !same(before[name], this.values[name]));
    for (const { name, standard, remembered } of changed) {
      if (remembered) remember(`${this.#tab}.${name}`, same(this.values[name], standard) ? null : this.values[name]);
    }
    for (const resolve of this.#readers.splice(0)) resolve(this.values);
    if (changed.length) for (const listener of this.#watchers) listener(this.values);
  }

  // A control with nothing remembered is left alone, since the user may have typed in it already.
  #recall(controls) {
    const kept = controls.filter(({ remembered }) => remembered).map(({ name }) => [name, recall(`${this.#tab}.${name}`)]);
    return Object.fromEntries(kept.filter(([, value]) => value !== null));
  }
}
