// The base of the parts of the page that scripts draw. ui/widget.py is its other end.

import { create, draw } from "./dom.js";
import { form } from "./form.js";
import { Messages } from "./messages.js";
import { register } from "./tabs.js";

export class Component {
  #gradio;

  constructor(gradio, classes = `component.${gradio.panel}`) {
    this.#gradio = gradio;
    this.root = create(`section.widget.${classes}`);
    this.parts = draw(this.root, gradio.markup);
    gradio.element.after(this.root); // Gradio redraws its own element whenever a value changes
    this.messages = new Messages(this.parts);
    this.form = form(this.root.closest("[id^=tab-]").id.slice("tab-".length));
    queueMicrotask(() => this.#attach()); // once a subclass has its own fields
  }

  get value() {
    return this.#gradio.props.value;
  }

  set value(value) {
    this.#gradio.props.value = value;
  }

  trigger(event) {
    this.#gradio.trigger(event);
  }

  // Gives {path}, which a job's options can name.
  upload(file) {
    return this.#gradio.upload(file);
  }

  // For subclasses: Python has set the value.
  onValue(_value) {}

  // For subclasses: a control of the tab has changed.
  onForm(_values) {}

  // For subclasses: the tab has been selected, or another one has.
  onShow() {}
  onHide() {}

  #attach() {
    const { panel, opens } = this.#gradio;
    register(panel, this);
    if (opens) register(`opens ${opens}`, this);
    this.#gradio.watch("value", () => this.onValue(this.value));
    if (this.value) this.onValue(this.value); // it came while the tab was closed
    this.form.watch((values) => this.onForm(values));

    let shown = false;
    const observer = new ResizeObserver(() => {
      const { top, width } = this.root.getBoundingClientRect();
      if (width) requestAnimationFrame(() => this.root.style.setProperty("--top", `${Math.round(top + scrollY)}px`));
      if (shown === Boolean(width)) return;
      shown = !shown;
      if (shown) this.onShow();
      else this.onHide();
    });
    for (const element of [this.root, this.root.closest("[id^=tab-]")]) observer.observe(element);
  }
}
