// The History tab: a list that stays current, and one entry's details.

import { Component } from "./component.js";
import { create, definitions, onEnter } from "./dom.js";
import { Downloads } from "./downloads.js";
import { confirm } from "./question.js";
import { BASE, ask } from "./server.js";
import { mounted, showTab } from "./tabs.js";

const PAGE = 100; // entries
const POLL_MS = 1500;
const TYPING_MS = 150;
const KINDS = { speech: "Speech", transcript: "Transcript", call: "Call" };
const TABS = { speech: "Speak", transcript: "Transcribe", call: "Talk" };
const WHEN = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const DAMAGED = "Part of this entry is damaged. What could be read is here.";

class HistoryTab extends Component {
  #downloads = new Downloads(this.parts.downloads, this.messages);
  #entries = [];
  #chosen = null; // an id
  #shown = null; // the entry in the card
  #renamed = null; // the id of one that stays listed until the next search, though it may no longer match
  #limit = PAGE;
  #version = ""; // of the history, as it is listed
  #asked = 0; // counts requests for the list: only the latest one's answer is shown
  #loading = false;

  constructor(gradio) {
    super(gradio);
    const { search, kinds, list, more, clear, title, open, remove } = this.parts;
    let typing;
    search.oninput = kinds.onchange = () => {
      clearTimeout(typing);
      [this.#limit, this.#renamed] = [PAGE, null];
      typing = setTimeout(() => this.#load(), TYPING_MS);
    };
    list.onchange = ({ target }) => this.#choose(target.value);
    more.onclick = () => {
      this.#limit += PAGE;
      this.#load();
    };
    clear.onclick = () => this.#remove(this.#entries, `the ${counted(this.#entries.length)} in this list, with all files`);
    remove.onclick = () => this.#remove([this.#shown], `“${nameOf(this.#shown)}” and its files`);
    open.onclick = () => this.#open(this.#shown);
    title.onchange = () => {
      this.#renamed = this.#shown.id;
      this.#change(`/${this.#renamed}/rename`, { title: title.value });
    };
    onEnter(title, () => title.blur());
    setInterval(() => this.root.clientWidth && !document.hidden && !this.#loading && this.#load(this.#version), POLL_MS);
  }

  onShow() {
    this.#load();
  }

  async #open(entry) {
    showTab(TABS[entry.kind].toLowerCase());
    (await mounted(`opens ${entry.kind}`)).open(entry);
  }

  async #remove(entries, what) {
    if (await confirm(`Delete ${what}?`, "Delete")) this.#change("/remove", { ids: entries.map(({ id }) => id) });
  }

  async #change(path, body) {
    await this.messages.attempt("change", () => ask(`/history${path}`, body));
    this.#load();
  }

  async #load(known = "") {
    const kind = this.parts.kinds.querySelector(":checked").value;
    const words = this.parts.search.value.trim();
    const query = new URLSearchParams({ ...(kind && { kind }), words, limit: `${this.#limit}`, known, also: this.#renamed ?? "" });
    const asked = ++this.#asked;
    this.#loading = true;
    const found = await ask(`/history?${query}`).catch(() => undefined); // the page's banner tells why
    if (asked !== this.#asked) return;
    this.#loading = false;
    if (found === undefined) this.#version = "";
    if (found) this.#list(found, Boolean(kind || words));
  }

  #list({ entries, more, version }, narrowed) {
    const { list, count, clear } = this.parts;
    const changed = JSON.stringify(entries) !== JSON.stringify(this.#entries);
    this.#entries = entries;
    this.#version = version;
    const nothing = narrowed ? "Nothing matches." : "Nothing yet. Speech, transcripts and calls are kept here.";
    count.textContent = more ? `The newest ${counted(entries.length)}` : entries.length ? counted(entries.length) : nothing;
    this.parts.more.hidden = !more;
    clear.hidden = !entries.length;
    if (changed) {
      const focused = list.contains(document.activeElement);
      list.replaceChildren(...entries.map(row));
      if (focused) queueMicrotask(() => list.querySelector(":checked")?.focus());
    }
    // Also if the list is the same: the entry may have been edited in another tab.
    this.#choose((entries.find(({ id }) => id === this.#chosen) ?? entries[0])?.id ?? null);
  }

  async #choose(id) {
    const { parts } = this;
    if (id !== this.#chosen) parts.player.pause();
    this.#chosen = id;
    if (!id) return void (parts.details.hidden = true);
    parts.list.querySelector(`[value="${id}"]`).checked = true;
    const unreadable = this.#entries.find((entry) => entry.id === id).damage;
    const entry = await ask(`/history/${id}`).catch((error) => ({ id, damage: error.message }));
    if (id !== this.#chosen || JSON.stringify(entry) === JSON.stringify(this.#shown)) return void (parts.details.hidden = !this.#chosen);
    const same = id === this.#shown?.id;
    this.#shown = entry;
    parts.details.hidden = false;
    parts.heading.textContent = entry.damage ?? heading(entry);
    parts.whole.hidden = Boolean(entry.damage);
    parts.open.hidden = parts.title.hidden = Boolean(entry.damage || unreadable);
    if (!entry.damage) this.#showDetails(entry, same);
  }

  #showDetails({ id, kind, title, settings, formats, text, damaged }, same) {
    const { parts } = this;
    if (!same || document.activeElement !== parts.title) parts.title.value = title;
    parts.open.textContent = `Open in ${TABS[kind]}`;
    Object.assign(parts.damage, { textContent: DAMAGED, hidden: !damaged });
    const facts = Object.entries(settings).filter(([, value]) => (value ?? "") !== "");
    parts.settings.replaceChildren(...definitions(facts.map(([name, value]) => [name.replaceAll("_", " "), setting(value)])));
    parts.player.hidden = !formats.includes("wav");
    if (!parts.player.hidden && (!same || parts.player.paused)) parts.player.src = `${BASE}/history/${id}/export/wav`;
    this.#downloads.offer(id, formats);
    parts.text.textContent = text;
  }
}

const counted = (count) => `${count.toLocaleString("en")} ${count === 1 ? "entry" : "entries"}`;
const nameOf = (entry) => (entry.damage ? entry.id : entry.title || entry.preview || "No words");

function heading({ kind, created, state, damaged }) {
  const remarks = [state === "ended early" && state, damaged && "damaged"].filter(Boolean);
  return [KINDS[kind], WHEN.format(new Date(created)), ...remarks].join(" · ");
}

function row(entry) {
  const radio = create("input", { type: "radio", name: "history-entry", value: entry.id });
  const name = create(entry.title ? "span.named" : "span", nameOf(entry));
  return create("label", radio, create("small", entry.damage ? "Damaged entry" : heading(entry)), name);
}

function setting(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "object" || value === null) return String(value);
  return Object.entries(value)
    .map(([name, part]) => `${name.replaceAll("_", " ")} ${setting(part)}`)
    .join(", ");
}

export const mount = (gradio) => new HistoryTab(gradio);
