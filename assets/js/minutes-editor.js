// Draws minutes as fields. Each edit changes the minutes in place, and is reported with `changed()`.

import { clock, create } from "./dom.js";

export function drawMinutes(root, { minutes, headings }, { play, changed, messages }) {
  function field(tag, label, value, set) {
    const oninput = ({ target }) => {
      set(target.value);
      changed();
    };
    return create(`${tag}.${label.toLowerCase()}`, { value, ariaLabel: label, placeholder: label, oninput });
  }

  const labelled = (control) => create("label", control.ariaLabel, control);

  function source({ quote, speaker, start, text }) {
    const where = [speaker, start === null ? "" : clock(start)].filter(Boolean).join(", ");
    const label = [where, quote === text ? "" : `“${quote}”`].filter(Boolean).join(": ");
    return create("button.source", { title: "Play these words", disabled: start === null, onclick: () => play(start) }, label);
  }

  function remove(item) {
    const index = minutes.items.indexOf(item);
    edit(() => minutes.items.splice(index, 1));
    const undo = { label: "Undo", action: () => edit(() => minutes.items.splice(index, 0, item)) };
    if (item.text) messages.show("info", { code: "removed", text: `Removed: ${item.text}` }, undo);
  }

  function row(item) {
    const kinds = Object.entries(headings).map(([kind, heading]) => new Option(heading, kind, false, kind === item.kind));
    const onchange = ({ target }) => edit(() => Object.assign(item, { kind: target.value, owner: null }));
    return create(
      "li",
      field("textarea", "Item", item.text, (text) => (item.text = text)),
      item.kind === "action" && field("input", "Owner", item.owner ?? "", (name) => (item.owner = name || null)),
      create("select", { ariaLabel: "Section", onchange }, kinds),
      create("button.remove", { ariaLabel: "Remove", onclick: () => remove(item) }, "×"),
      item.quote && source(item),
    );
  }

  function section([kind, heading]) {
    const onclick = () => {
      edit(() => minutes.items.push({ kind, text: "" }));
      root.querySelector(`.${kind} li:last-child textarea`).focus();
    };
    const add = create("button.add", { ariaLabel: `Add to ${heading}`, onclick }, "Add");
    return create(`section.${kind}`, create("h4", heading), add, create("ul", minutes.items.filter((item) => item.kind === kind).map(row)));
  }

  function edit(change) {
    change();
    draw();
    changed();
  }

  function draw() {
    const names = (text) => text.split(",").map((name) => name.trim());
    root.replaceChildren(
      field("input", "Title", minutes.title, (title) => (minutes.title = title)),
      labelled(field("input", "Date", minutes.date, (date) => (minutes.date = date))),
      labelled(field("input", "Attended", minutes.attendees.join(", "), (text) => (minutes.attendees = names(text).filter(Boolean)))),
      ...Object.entries(headings).map(section),
    );
  }

  messages.remove("removed");
  draw();
}
