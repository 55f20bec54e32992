// Cuts the microphone into 80 ms frames of 16-bit samples. Several channels are interleaved.

const FRAME = Math.round(0.08 * sampleRate);

class Microphone extends AudioWorkletProcessor {
  filled = 0;
  peak = 0;

  constructor({ processorOptions: { channels } }) {
    super();
    this.channels = channels;
    this.samples = new Int16Array(FRAME * channels);
  }

  process([blocks]) {
    for (let index = 0; index < (blocks[0]?.length ?? 128); index++) {
      for (let channel = 0; channel < this.channels; channel++) {
        const sample = Math.max(-1, Math.min(1, blocks[channel]?.[index] ?? 0));
        this.samples[this.filled++] = sample * 32767;
        this.peak = Math.max(this.peak, Math.abs(sample));
      }
      if (this.filled === this.samples.length) this.post(currentTime + (index + 1 - FRAME) / sampleRate);
    }
    return true;
  }

  post(time) {
    this.port.postMessage({ samples: this.samples, peak: this.peak, time }, [this.samples.buffer]);
    this.samples = new Int16Array(FRAME * this.channels);
    this.filled = this.peak = 0;
  }
}

registerProcessor("microphone", Microphone);
