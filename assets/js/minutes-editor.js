// Draws minutes as fields. Each edit changes the minutes in place, and is reported with `changed()`.

import { clock, create } from "./dom.js";

export function drawMinutes(root, { minutes, headings }, { play, changed, messages }) {
  function field(tag, label, value, set) {
    const control = Object.assign(create(tag, label.toLowerCase()), { value, ariaLabel: label, placeholder: label });
    control.oninput = () => {
      set(control.value);
      changed();
    };
    return control;
  }

  function labelled(control) {
    const label = create("label", "", control.ariaLabel);
    label.append(control);
    return label;
  }

  function source({ quote, speaker, start, text }) {
    const where = [speaker, start === null ? "" : clock(start)].filter(Boolean).join(", ");
    const button = create("button", "source", [where, quote === text ? "" : `“${quote}”`].filter(Boolean).join(": "));
    return Object.assign(button, { title: "Play these words", disabled: start === null, onclick: () => play(start) });
  }

  function row(item) {
    const [row, remove] = [create("li", ""), Object.assign(create("button", "remove", "×"), { ariaLabel: "Remove" })];
    const kind = Object.assign(create("select", ""), { ariaLabel: "Section" });
    kind.append(...Object.entries(headings).map(([value, heading]) => new Option(heading, value)));
    kind.value = item.kind;
    kind.onchange = () => edit(() => Object.assign(item, { kind: kind.value, owner: null }));
    remove.onclick = () => {
      const index = minutes.items.indexOf(item);
      edit(() => minutes.items.splice(index, 1));
      const undo = { label: "Undo", action: () => edit(() => minutes.items.splice(index, 0, item)) };
      if (item.text) messages.show("info", { code: "removed", text: `Removed: ${item.text}` }, undo);
    };
    row.append(field("textarea", "Item", item.text, (text) => (item.text = text)));
    if (item.kind === "action") row.append(field("input", "Owner", item.owner ?? "", (name) => (item.owner = name || null)));
    row.append(kind, remove, ...(item.quote ? [source(item)] : []));
    return row;
  }

  function section([kind, heading]) {
    const [section, list, add] = [create("section", kind), create("ul", ""), create("button", "add", "Add")];
    list.append(...minutes.items.filter((item) => item.kind === kind).map(row));
    add.ariaLabel = `Add to ${heading}`;
    add.onclick = () => {
      edit(() => minutes.items.push({ kind, text: "" }));
      root.querySelector(`.${kind} li:last-child textarea`).focus();
    };
    section.append(create("h4", "", heading), add, list);
    return section;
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
