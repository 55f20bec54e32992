// Plays chunks of 16-bit samples as they arrive. `null` marks the end.
//
// Playback starts, and resumes after running dry, behind a jitter buffer. Each late chunk
// would leave a call further behind for good, so a live player drops the excess while nobody speaks.
// Any other player drops nothing, and doubles its buffer each time: one wait is better than a stutter.

const seconds = (count) => Math.round(count * sampleRate);
const JITTER_BUFFER = seconds(0.08);
const MAX_JITTER_BUFFER = seconds(2.5);
const SLACK = seconds(0.02); // an excess that is not worth dropping
const PAUSE = seconds(0.24); // a shorter silence is part of speech
const MAX_BEHIND = seconds(1); // with no pause in sight, lose sound rather than stay this late
const QUIET = 200; // -44 dBFS
const REPORT_EVERY = seconds(0.08);

class Player extends AudioWorkletProcessor {
  chunks = [];
  offset = 0; // into the first chunk
  queued = 0;
  received = 0;
  jitterBuffer = JITTER_BUFFER;
  wait = 0; // samples of the jitter buffer that are still to pass
  dry = true;
  ended = false;
  quiet = 0; // the length of the silence at the end of the queue
  silence = 0; // samples at the head of the queue that belong to a pause
  peak = 0;
  unreported = 0;

  constructor({ processorOptions }) {
    super();
    this.live = processorOptions.live;
    this.port.onmessage = ({ data }) => (data ? this.enqueue(data) : (this.ended = true));
  }

  enqueue(chunk) {
    this.received += chunk.length;
    if (this.dry) {
      this.dry = false;
      this.wait = this.jitterBuffer;
      if (!this.live) this.jitterBuffer = Math.min(2 * this.jitterBuffer, MAX_JITTER_BUFFER);
    }
    const kept = this.live ? chunk.subarray(this.excess(chunk)) : chunk;
    if (kept.length) this.chunks.push(kept);
    this.queued += kept.length;
    if (this.quiet >= Math.max(PAUSE, this.queued)) this.silence = this.wait + this.queued;
    // An answer that begins with several chunks at once is its own buffer, and need not wait behind silence.
    else while (this.silence && this.wait + this.queued > JITTER_BUFFER + chunk.length) this.next();
  }

  excess(chunk) {
    this.quiet = chunk.every((sample) => Math.abs(sample) < QUIET) ? this.quiet + chunk.length : 0;
    const excess = this.wait + this.queued - JITTER_BUFFER;
    return excess > (this.quiet >= PAUSE ? SLACK : MAX_BEHIND) ? excess : 0;
  }

  process(_, [[block]]) {
    for (let index = 0; index < block.length; index++) {
      block[index] = this.next();
      this.peak = Math.max(this.peak, Math.abs(block[index]));
    }
    const finished = this.ended && !this.queued;
    this.unreported += block.length;
    if (finished || this.unreported >= REPORT_EVERY) {
      const position = (this.received - this.queued - this.wait) / sampleRate;
      const time = currentTime + block.length / sampleRate;
      this.port.postMessage({ peak: this.peak, position, time, finished });
      this.unreported -= REPORT_EVERY;
      this.peak = 0;
    }
    return !finished;
  }

  next() {
    if (this.silence) this.silence--;
    if (this.wait && !this.ended) {
      this.wait--;
      return 0;
    }
    if (!this.queued) {
      this.dry = true;
      return 0;
    }
    const sample = this.chunks[0][this.offset++];
    if (this.offset === this.chunks[0].length) {
      this.chunks.shift();
      this.offset = 0;
    }
    this.queued--;
    return sample / 32768;
  }
}

registerProcessor("player", Player);
