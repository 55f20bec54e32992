// The browser's own copy of audio that is not transcribed yet, which outlives a reload or a closed tab.
// Where the browser bars its storage, every call does nothing, and the audio is held in memory alone.

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("antiphon.captions");
  opening.onupgradeneeded = () => ["sessions", "frames"].forEach((name) => opening.result.createObjectStore(name));
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
}).catch(() => null);

// Gives the result of the request that `ask(store)` makes.
async function inStore(name, ask) {
  const transaction = (await database)?.transaction(name, "readwrite");
  if (!transaction) return null;
  const request = ask(transaction.objectStore(name));
  return new Promise((resolve) => (request.onsuccess = request.onerror = () => resolve(request.result)));
}

const framesOf = (id, before = Infinity) => IDBKeyRange.bound([id, -1], [id, before], false, true);

export const saveSession = (session) => inStore("sessions", (store) => store.put(session, session.id));
export const saveFrame = (id, frame) => inStore("frames", (store) => store.put(frame, [id, frame.index]));
export const dropFrames = (id, before) => inStore("frames", (store) => store.delete(framesOf(id, before)));

export async function dropSession(id) {
  await Promise.all([inStore("sessions", (store) => store.delete(id)), dropFrames(id)]);
}

// Makes a session this tab's until the tab is closed. Tells whether no other tab had it.
export function claim(id) {
  return new Promise((resolve) => {
    const hold = (lock) => (resolve(Boolean(lock)), lock && new Promise(() => {}));
    navigator.locks.request(`antiphon.captions.${id}`, { ifAvailable: true }, hold).catch(() => resolve(false));
  });
}

// Claims the sessions whose tab is gone, and gives each as [session, frames].
export async function abandonedSessions() {
  const found = [];
  for (const session of (await inStore("sessions", (store) => store.getAll())) ?? []) {
    if (await claim(session.id)) found.push([session, await inStore("frames", (store) => store.getAll(framesOf(session.id)))]);
  }
  return found;
}
