// The microphone and the speakers. Audio is driven by worklets alone: a background tab slows every timer.

export const CALL_RATE = 24000;
const IS_FIREFOX = navigator.userAgent.includes("Firefox/");
const WORKLETS = ["microphone-worklet.js", "player-worklet.js"];

const MICROPHONE_ADVICE = {
  NotAllowedError:
    "The microphone is blocked. Allow it for this site, with the icon beside the address, and start again.",
  NotFoundError: "No microphone was found. Plug one in and start again.",
  NotReadableError: "The microphone cannot be opened. Close other programs that use it and start again.",
};

const SHARING_BROWSERS = "That takes Chrome or Edge on a computer.";
const NOTHING_SHARED = "Nothing was shared. Choose the meeting's tab when the browser asks, if it is allowed to.";
const NO_SOUND_SHARED = `No sound was shared. Choose the meeting's tab or the whole screen, and turn on its audio. ${SHARING_BROWSERS}`;

// Its message is written for the user.
export class SoundError extends Error {}

function requireSecureOrigin() {
  if (window.isSecureContext) return;
  const port = location.port || 80;
  throw new SoundError(
    "Browsers allow live audio only on localhost or over HTTPS. Serve the app over HTTPS, or run " +
      `“ssh -L 7860:localhost:${port} ${location.hostname}” and open http://localhost:7860.`,
  );
}

// Asks the user for a tab's or the system's sound. Call it during a click.
export async function shareAudio() {
  requireSecureOrigin();
  if (!navigator.mediaDevices.getDisplayMedia) throw new SoundError(`This browser cannot share sound. ${SHARING_BROWSERS}`);
  const controller = window.CaptureController && new CaptureController();
  controller?.setFocusBehavior?.("no-focus-change"); // the question about the microphone comes in this tab
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  // Sound is shared only with a picture, which is not read.
  const options = { video: { frameRate: 1 }, audio, systemAudio: "include", selfBrowserSurface: "exclude", controller };
  const stream = await navigator.mediaDevices.getDisplayMedia(options).catch(({ name, message }) => {
    throw new SoundError(name === "NotAllowedError" ? NOTHING_SHARED : `Sharing failed: ${message}`);
  });
  if (stream.getAudioTracks().length) return stream;
  stopTracks(stream);
  throw new SoundError(NO_SOUND_SHARED);
}

export function stopTracks(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

const capturing = new Set(); // of Sounds
let wakeLock = null; // a promise of one

// The page says that the microphone is on, and a phone stays awake meanwhile.
function showOnAir() {
  const muted = [...capturing].every((sound) => sound.muted);
  const sign = document.querySelector(".on-air");
  sign.toggleAttribute("hidden", !capturing.size);
  sign.textContent = muted ? "Microphone muted" : "Microphone on";
  sign.classList.toggle("muted", muted);
  wakeLock?.then((lock) => lock?.release());
  wakeLock = capturing.size && !document.hidden ? navigator.wakeLock?.request("screen").catch(() => null) : null;
}

// Without this, the silent switch of iOS mutes Web Audio.
function setAudioSession(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}

document.addEventListener("visibilitychange", showOnAir); // a hidden page loses its wake lock
window.addEventListener("beforeunload", (event) => capturing.size && event.preventDefault());

export class Sound {
  #context;
  #loaded;
  #tracks = [];
  #source;
  #merger; // of the microphone and the far side
  #player;
  #closed = false;
  onlost = () => {}; // the system took the microphone or the speakers away

  // Safari allows sound only from a context that is made during a click, before any `await`.
  constructor(sampleRate = CALL_RATE) {
    requireSecureOrigin();
    if (!capturing.size) setAudioSession("playback");
    this.#open({ sampleRate });
  }

  get sampleRate() {
    return this.#context.sampleRate;
  }

  // What the sound card adds on the way out, in seconds. In Firefox, reading `outputLatency` can deadlock the tab.
  get outputDelay() {
    return this.#context.baseLatency + (IS_FIREFOX ? 0 : (this.#context.outputLatency ?? 0));
  }

  get capturing() {
    return capturing.has(this);
  }

  get muted() {
    return this.#tracks.some((track) => !track.enabled);
  }

  // A muted microphone goes on giving frames, of silence: they are the clock of a call.
  set muted(muted) {
    for (const track of this.#tracks) track.enabled = !muted;
    showOnAir();
  }

  async openMicrophone(constraints) {
    setAudioSession("play-and-record");
    const audio = { channelCount: 1, ...constraints };
    const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new SoundError(MICROPHONE_ADVICE[error.name] ?? `The microphone failed: ${error.message}`);
    });
    this.#tracks = stream.getTracks();
    if (this.#closed) return this.close();
    for (const track of this.#tracks) track.onended = () => this.onlost();
    try {
      this.#source = this.#context.createMediaStreamSource(stream);
    } catch {
      // Firefox feeds a microphone only to a context at the device's rate. The server then resamples.
      this.#context.close();
      this.#open({});
      this.#source = this.#context.createMediaStreamSource(stream);
    }
    await this.#loaded;
  }

  // Calls `onframe({samples, peak, time})` every 80 ms from now on. Of two `channels`, the second is the far side.
  capture(onframe, channels = 1) {
    const options = { numberOfOutputs: 0, channelCount: channels, processorOptions: { channels } };
    const node = new AudioWorkletNode(this.#context, "microphone", { ...options, channelCountMode: "explicit" });
    node.port.onmessage = ({ data }) => this.#closed || onframe(data);
    if (channels > 1) (this.#merger = new ChannelMergerNode(this.#context, { numberOfInputs: 2 })).connect(node);
    this.#source.connect(this.#merger ?? node);
    capturing.add(this);
    showOnAir();
  }

  // Gives a stream from `shareAudio` to the second channel, which is silent again after `onended()`.
  addFarSide(stream, onended) {
    const source = this.#context.createMediaStreamSource(stream);
    source.connect(this.#merger, 0, 1);
    const [track] = stream.getAudioTracks();
    track.onended = () => {
      source.disconnect();
      stopTracks(stream);
      onended();
    };
    if (track.readyState === "ended") track.onended();
  }

  // Calls `onreport({peak, position, time, finished})` every 80 ms: at `time`, it had played to `position`.
  async openPlayer({ live }, onreport) {
    await this.#loaded;
    if (this.#closed) return;
    const options = { numberOfInputs: 0, outputChannelCount: [1], processorOptions: { live } };
    this.#player = new AudioWorkletNode(this.#context, "player", options);
    this.#player.port.onmessage = ({ data }) => this.#closed || onreport(data);
    this.#player.connect(this.#context.destination);
  }

  play(samples) {
    this.#player.port.postMessage(samples, [samples.buffer]);
  }

  playToEnd() {
    this.#player.port.postMessage(null);
  }

  close() {
    if (!this.#closed) this.#context.close();
    this.#closed = true;
    for (const track of this.#tracks) track.stop();
    if (capturing.delete(this)) showOnAir();
  }

  #open(options) {
    const context = (this.#context = new AudioContext(options));
    context.onstatechange = () => context.state === "interrupted" && this.onlost();
    const modules = WORKLETS.map((name) => context.audioWorklet.addModule(new URL(name, import.meta.url)));
    this.#loaded = Promise.all(modules);
    Promise.allSettled([context.resume(), this.#loaded]); // both fail if it is closed first, which is fine
  }
}
