// The Talk tab's personas. Each function gets the fields' names, the table of personas as JSON, the list's
// value, the name to save under, and the fields' values.

const KEEP = { __type__: "update" };
const same = (one, other) => (one ?? "") === (other ?? "");

// The model plays no part: "Best for this machine" may be the very one that a persona names.
function holds({ fields }, names, values) {
  return names.every((name, index) => name === "model" || !(name in fields) || same(fields[name], values[index]));
}

// The page's sign that it has filled controls, the name to save under, and the fields. Gradio counts leaving the
// list as a choice, which must change nothing.
export function fill(names, table, chosen, savedAs, ...values) {
  const persona = JSON.parse(table).find(({ name }) => name === chosen);
  const filled = persona && holds(persona, names, values) && (!persona.saved || chosen === savedAs);
  if (!persona || filled) return [KEEP, KEEP, ...names.map(() => KEEP)];
  const keepsVoice = same(persona.fields.language, values[names.indexOf("language")]);
  const fields = keepsVoice ? persona.fields : { voice: "", ...persona.fields };
  return [Math.random(), persona.saved ? chosen : "", ...names.map((name) => (name in fields ? fields[name] : KEEP))];
}

// The persona that the fields amount to, if any.
export function matching(names, table, chosen, savedAs, ...values) {
  const found = JSON.parse(table).filter((persona) => holds(persona, names, values));
  return [chosen, savedAs].find((wanted) => found.some(({ name }) => name === wanted)) ?? found[0]?.name ?? "";
}

// Save and Delete.
export function buttons(names, table, chosen, savedAs) {
  const exists = JSON.parse(table).some(({ name, saved }) => saved && name === savedAs?.trim());
  return [exists ? "Update persona" : "Save persona", { ...KEEP, interactive: exists }];
}
