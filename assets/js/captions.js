// The microphone's way to live captions. Its audio is held until the model has dealt with it, so that no
// word is lost while the model loads or the connection is down. Times are seconds of the transcript.

const AHEAD_SECONDS = 5; // of the model, while catching up. Given more at once, it would skip some
const HELD_SECONDS = 30; // that it has heard, and whose words may not be final yet
const AUDIBLE = 0.02;

export class CaptionAudio {
  spoken = false; // anything but silence has come
  sampleRate;
  #channels;
  #frames = [];
  #first = 0; // in samples of all channels, as are the next two
  #sent = 0;
  #captured = 0;
  #heard = 0;
  #socket = null;
  #catchingUp = false;
  #ended = false;

  constructor(sampleRate, channels) {
    this.sampleRate = sampleRate;
    this.#channels = channels;
  }

  get #perSecond() {
    return this.sampleRate * this.#channels;
  }

  // The time of the oldest sample that is held.
  get since() {
    return this.#first / this.#perSecond;
  }

  get lag() {
    return Math.max(0, this.#captured / this.#perSecond - this.#heard);
  }

  add({ samples, peak }) {
    this.#frames.push(samples);
    this.#captured += samples.length;
    this.spoken ||= peak > AUDIBLE;
    this.#send();
  }

  end() {
    this.#ended = true;
    this.#send();
  }

  // The model behind this socket is ready. Null while there is none.
  sendTo(socket) {
    this.#socket = socket;
    this.holdBack();
    this.#send();
  }

  // From now on, send only as fast as the model hears, until it has caught up.
  holdBack() {
    this.#catchingUp = true;
  }

  heard(seconds) {
    this.#heard = seconds;
    while (this.#frames.length && this.since < seconds - HELD_SECONDS) this.#first += this.#frames.shift().length;
    this.#send();
  }

  // Send again from this time on. With null, the oldest sample starts a new transcript.
  rewind(start) {
    if (start === null) [this.#first, this.#captured] = [0, this.#captured - this.#first];
    this.#heard = start ?? 0;
    this.#sent = Math.max(this.#first, Math.round(this.#heard * this.sampleRate) * this.#channels);
  }

  #send() {
    const limit = this.#catchingUp ? (this.#heard + AHEAD_SECONDS) * this.#perSecond : Infinity;
    while (this.#socket && this.#sent < Math.min(limit, this.#captured)) {
      const [offset, size] = [this.#sent - this.#first, this.#frames[0].length];
      const samples = this.#frames[Math.floor(offset / size)].subarray(offset % size);
      this.#sent += samples.length;
      this.#socket.sendAudio(samples);
    }
    if (!this.#socket || this.#sent < this.#captured) return;
    if (this.lag < AHEAD_SECONDS / 2) this.#catchingUp = false;
    if (!this.#ended) return;
    this.#socket.send("end");
    this.#socket = null;
  }
}
