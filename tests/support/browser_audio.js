// Runs before the page: a microphone that speaks on cue, and a tap on what is heard and played.

const TAP = `registerProcessor("tap", class extends AudioWorkletProcessor {
  block = new Float32Array(2048); // pairs of a played and a heard sample
  filled = 0;
  process([played, heard]) {
    for (let index = 0; index < 128; index++) {
      this.block[this.filled++] = played[0]?.[index] ?? 0;
      this.block[this.filled++] = heard[0]?.[index] ?? 0;
    }
    if (this.filled === this.block.length) this.port.postMessage(this.block);
    this.filled %= this.block.length;
    return true;
  }
});`;

let mouth;
let farSide;
let tape = { blocks: [], sampleRate: 24000 };
const taps = new WeakMap();
const connect = AudioNode.prototype.connect;

async function makeTap(context) {
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([TAP], { type: "text/javascript" })));
  const node = new AudioWorkletNode(context, "tap", { numberOfInputs: 2, numberOfOutputs: 0 });
  const own = (tape = { blocks: [], sampleRate: context.sampleRate });
  node.port.onmessage = ({ data }) => own.blocks.push(data);
  return node;
}

AudioNode.prototype.connect = function (target, ...rest) {
  const input = [target instanceof AudioDestinationNode, this instanceof MediaStreamAudioSourceNode].indexOf(true);
  if (input >= 0 && this.context.audioWorklet) {
    if (!taps.has(this.context)) taps.set(this.context, makeTap(this.context));
    taps.get(this.context).then((tap) => connect.call(this, tap, 0, input), () => {});
  }
  return connect.call(this, target, ...rest);
};

function silentSource() {
  const source = new AudioContext({ latencyHint: "playback" }).createMediaStreamDestination();
  const hush = new ConstantSourceNode(source.context, { offset: 0 }); // keeps the stream flowing
  hush.connect(source);
  hush.start();
  return source;
}

if (navigator.mediaDevices) {
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    const device = await getUserMedia(constraints); // the permission is the real one
    for (const track of device.getTracks()) track.stop();
    mouth?.context.close();
    return (mouth = silentSource()).stream;
  };
}

// The latest session's socket, for a test to cut.
window.WebSocket = class extends WebSocket {
  constructor(...parts) {
    super(...parts);
    window.testSocket = this;
  }
};

window.testAudio = {
  speaking: false,

  // From now on, the browser's sharing gives a far side that speaks on cue, or else only a picture.
  offerSharing(withSound) {
    const picture = () => document.createElement("canvas").captureStream();
    navigator.mediaDevices.getDisplayMedia = async () => (withSound ? (farSide = silentSource()).stream : picture());
  },

  endSharing() {
    farSide.stream.getTracks()[0].dispatchEvent(new Event("ended"));
  },

  say(encoded, sampleRate, far) {
    const speaker = far ? farSide : mouth;
    const samples = new Float32Array(Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0)).buffer);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(speaker.context, { buffer });
    source.connect(speaker);
    source.onended = () => (this.speaking = false);
    source.start();
    this.speaking = true;
  },

  // Of the playback's last seconds.
  peak(seconds) {
    const blocks = tape.blocks.slice(-Math.ceil((seconds * tape.sampleRate) / 1024));
    const louder = (peak, sample, index) => (index % 2 ? peak : Math.max(peak, Math.abs(sample)));
    return blocks.reduce((peak, block) => block.reduce(louder, peak), 0);
  },

  // A long call would otherwise fill the page's memory.
  forget() {
    tape.blocks.length = 0;
  },

  recorded() {
    const bytes = tape.blocks.map((block) => String.fromCharCode(...new Uint8Array(block.buffer)));
    return [btoa(bytes.join("")), tape.sampleRate];
  },
};
