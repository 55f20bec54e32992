// The History tab: a list that stays current, and one entry's details. Open fires "select" for Python.

import { create, draw, onEnter } from "./dom.js";
import { BASE, ask } from "./server.js";
import { mounted, showTab } from "./tabs.js";

const PAGE = 100; // entries
const POLL_MS = 1500;
const TYPING_MS = 150;
const KINDS = { speech: "Speech", transcript: "Transcript", call: "Call" };
const TABS = { speech: "Speak", transcript: "Transcribe", call: "Talk" };
const WHEN = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

class HistoryTab {
  #entries = [];
  #chosen = null; // an id
  #limit = PAGE;
  #version = ""; // of the history, as it is listed
  #asked = 0; // counts requests for the list: only the latest one's answer is shown
  #loading = false;

  constructor(gradio) {
    Object.assign(this, draw(gradio, "history"));
    const { search, kinds, list, more, clear, title, open, remove } = this.parts;
    let typing;
    search.oninput = kinds.onchange = () => {
      clearTimeout(typing);
      this.#limit = PAGE;
      typing = setTimeout(() => this.#load(), TYPING_MS);
    };
    list.onchange = ({ target }) => this.#choose(target.value);
    more.onclick = () => {
      this.#limit += PAGE;
      this.#load();
    };
    clear.onclick = () => {
      const ids = this.#entries.map(({ id }) => id);
      if (confirm(`Delete the ${counted(ids.length)} in this list, with all files?`)) this.#change("/remove", { ids });
    };
    remove.onclick = () => confirm("Delete this entry and its files?") && this.#change("/remove", { ids: [this.#chosen] });
    open.onclick = async () => {
      const entry = await ask(`/history/${this.#chosen}`).catch((error) => void (this.parts.error.textContent = error.message));
      if (!entry) return;
      gradio.trigger("select", { entry: entry.id, kind: entry.kind });
      showTab(TABS[entry.kind].toLowerCase());
      (await mounted(`opens ${entry.kind}`)).open(entry);
    };
    title.onchange = () => this.#change(`/${title.dataset.id}/rename`, { title: title.value });
    onEnter(title, () => title.blur());

    const shown = () => this.root.clientWidth && !document.hidden;
    const poll = () => shown() && !this.#loading && this.#load(this.#version);
    new IntersectionObserver(() => shown() && this.#load()).observe(this.root);
    setInterval(poll, POLL_MS);
  }

  get #entry() {
    return this.#entries.find(({ id }) => id === this.#chosen);
  }

  async #change(path, body) {
    this.parts.error.textContent = "";
    await ask(`/history${path}`, body).catch((error) => (this.parts.error.textContent = error.message));
    this.#load();
  }

  async #load(known = "") {
    const kind = this.parts.kinds.querySelector(":checked").value;
    const words = this.parts.search.value.trim();
    const query = new URLSearchParams({ ...(kind && { kind }), words, limit: this.#limit, known });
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
    if (!changed) return;
    const focused = list.contains(document.activeElement);
    list.replaceChildren(...entries.map(row));
    this.#choose((this.#entry ?? entries[0])?.id ?? null);
    if (focused) list.querySelector(":checked")?.focus();
  }

  async #choose(id) {
    const { parts } = this;
    if (id !== this.#chosen) parts.player.pause();
    this.#chosen = id;
    parts.details.hidden = !id;
    if (!id) return;
    parts.list.querySelector(`[value="${id}"]`).checked = true;
    const entry = await ask(`/history/${id}`).catch((error) => ({ damage: error.message }));
    if (id !== this.#chosen) return;
    parts.heading.textContent = entry.damage ?? heading(entry);
    parts.whole.hidden = parts.open.hidden = Boolean(entry.damage);
    if (!entry.damage) this.#showDetails(entry);
  }

  #showDetails({ id, kind, title, settings, formats, text }) {
    const { parts } = this;
    const exported = (format) => `${BASE}/history/${id}/export/${format}`;
    if (parts.title.dataset.id !== id || document.activeElement !== parts.title) parts.title.value = title;
    parts.title.dataset.id = id;
    parts.open.textContent = `Open in ${TABS[kind]}`;
    const facts = Object.entries(settings).filter(([, value]) => (value ?? "") !== "");
    parts.settings.replaceChildren(
      ...facts.flatMap(([name, value]) => [create("dt", "", name.replaceAll("_", " ")), create("dd", "", setting(value))]),
    );
    parts.player.hidden = !formats.includes("wav");
    if (!parts.player.hidden && (parts.player.src !== exported("wav") || parts.player.paused)) {
      parts.player.src = exported("wav");
    }
    const link = (format) => Object.assign(create("a", "", format.toUpperCase()), { href: exported(format), download: "" });
    parts.downloads.replaceChildren(...formats.map(link));
    parts.text.textContent = text;
  }
}

const counted = (count) => `${count.toLocaleString("en")} ${count === 1 ? "entry" : "entries"}`;

function heading({ kind, created, state }) {
  return `${KINDS[kind]} · ${WHEN.format(new Date(created))}${state === "ended early" ? " · ended early" : ""}`;
}

function row(entry) {
  const label = create("label", "");
  label.append(
    Object.assign(create("input", ""), { type: "radio", name: "history-entry", value: entry.id }),
    create("small", "", entry.damage ? "Unreadable entry" : heading(entry)),
    create("span", entry.title ? "named" : "", entry.damage ? entry.id : entry.title || entry.preview || "No words"),
  );
  return label;
}

function setting(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "object" || value === null) return String(value);
  return Object.entries(value)
    .map(([name, part]) => `${name.replaceAll("_", " ")} ${setting(part)}`)
    .join(", ");
}

export const mount = (gradio) => new HistoryTab(gradio);
