// The microphone's way to live captions. Its audio is held until the model has dealt with it, so that no
// word is lost while the model loads or the connection is down. Times are seconds of the transcript.

import { abandonedSessions, claim, dropFrames, dropSession, saveFrame, saveSession } from "./held.js";

const HELD_SECONDS = 30; // that the model has heard, and whose words may not be final or stored yet
const CAUGHT_UP_SECONDS = 30; // of lag, under which the stream goes on in real time
const AUDIBLE = 0.003;

export class CaptionAudio {
  #session; // {id, options, sampleRate, entry, origin: the index of the frame at which the transcript starts}
  #frames; // {index, samples, peak}, all of one length
  #sent = 0; // in samples of all channels
  #heard = 0;
  #socket = null;
  #realtime = false;
  #ended = false;

  static begin(options, sampleRate) {
    const audio = new CaptionAudio({ id: crypto.randomUUID(), options, sampleRate, entry: null, origin: 0 }, []);
    claim(audio.#session.id).then(() => saveSession(audio.#session));
    return audio;
  }

  // Of captions that a reload or a closed tab has cut short.
  static async abandoned() {
    const found = (await abandonedSessions()).map(([session, frames]) => new CaptionAudio(session, frames));
    for (const audio of found.filter(({ unheard }) => !unheard)) audio.discard();
    return found.filter(({ unheard }) => unheard);
  }

  constructor(session, frames) {
    [this.#session, this.#frames] = [session, frames];
  }

  get sampleRate() {
    return this.#session.sampleRate;
  }

  // For the job, which goes on with the stored transcript if there is one.
  get options() {
    const { options, entry } = this.#session;
    return { ...options, entry, since: this.#first / this.#perSecond };
  }

  get lag() {
    return Math.max(0, this.#captured / this.#perSecond - Math.max(this.#heard, this.#first / this.#perSecond));
  }

  // Whether anything but silence has come that the model has not heard.
  get unheard() {
    const last = this.#frames.findLast(({ peak }) => peak > AUDIBLE);
    return Boolean(last) && this.#position(last.index + 1) / this.#perSecond > this.#heard;
  }

  get #channels() {
    return this.#session.options.meeting ? 2 : 1;
  }

  get #perSecond() {
    return this.sampleRate * this.#channels;
  }

  get #first() {
    return this.#frames.length && this.#position(this.#frames[0].index);
  }

  get #captured() {
    return this.#frames.length && this.#position(this.#frames.at(-1).index + 1);
  }

  #position(index) {
    return (index - this.#session.origin) * this.#frames[0].samples.length;
  }

  add({ samples, peak }) {
    this.#frames.push({ index: (this.#frames.at(-1)?.index ?? -1) + 1, samples, peak });
    saveFrame(this.#session.id, this.#frames.at(-1));
    this.send();
  }

  end() {
    this.#ended = true;
    this.send();
  }

  // `changes` are to its `entry` or its `options`.
  update(changes) {
    saveSession(Object.assign(this.#session, changes));
  }

  discard() {
    dropSession(this.#session.id);
  }

  // Send again from this time on. With null, the oldest sample starts a new transcript.
  rewind(start) {
    if (start === null) this.update({ entry: null, origin: this.#frames[0]?.index ?? 0 });
    this.#heard = start ?? 0;
    this.#sent = Math.max(this.#first, Math.round(this.#heard * this.sampleRate) * this.#channels);
  }

  // The model behind this socket is ready. With null it is gone, and what it has heard may not be stored.
  sendTo(socket) {
    [this.#socket, this.#realtime] = [socket, false];
    if (!socket) this.#heard = 0;
    this.send();
  }

  heard(seconds) {
    this.#heard = seconds;
    const kept = this.#frames.findIndex(({ index }) => this.#position(index) >= (seconds - HELD_SECONDS) * this.#perSecond);
    if (kept > 0) dropFrames(this.#session.id, this.#frames.splice(0, kept).at(-1).index + 1);
    this.send();
  }

  // As much as the socket takes. The app reads no faster than its model hears.
  send() {
    while (this.#socket && !this.#socket.congested && this.#sent < this.#captured) {
      const [offset, size] = [this.#sent - this.#first, this.#frames[0].samples.length];
      const samples = this.#frames[Math.floor(offset / size)].samples.subarray(offset % size);
      this.#sent += samples.length;
      this.#socket.sendAudio(samples);
    }
    if (!this.#socket || this.#sent < this.#captured) return;
    if (this.#ended) {
      this.#socket.send("end");
      this.#socket = null;
    } else if (!this.#realtime && this.lag < CAUGHT_UP_SECONDS) {
      this.#realtime = true;
      this.#socket.send("realtime");
    }
  }
}
