// The Voices tab's new voice: record or upload it, check it, save it, and compare it with its clip.
// The browser holds the recording until it is saved, so that it outlasts a restart of the app.

import { clock, onFiles, takeSpeakers } from "./dom.js";
import { LivePanel } from "./live.js";
import { confirm } from "./question.js";
import { LOST } from "./server.js";
import { mounted } from "./tabs.js";
import { languageName } from "./voices.js";
import { setSource, wavFile } from "./wav.js";
import { Waveform } from "./waveform.js";

const SAMPLE_RATE = 48000;
const UNTREATED = { echoCancellation: false, noiseSuppression: false };
const FIRST_SENTENCE = /^.{20,200}?[.!?。](?=\s|$)/;

class RecordPanel extends LivePanel {
  #wave = new Waveform(this.parts.wave);
  #hint = this.parts.status.textContent;
  #constants;
  #draft = null; // {file, passage}, until it is saved. The sample voice has no file
  #frames = []; // of the microphone, or of the job's audio
  #rate = SAMPLE_RATE;
  #job = null; // {name, finish, retry, status}. The status is shown if it fails

  constructor(gradio) {
    super(gradio);
    this.#constants = gradio;
    const { toggle, upload, sample, language, draft, discard, transcript, accepted } = this.parts;
    toggle.onclick = (event) => event.detail < 2 && (this.#recording ? this.stop() : this.#record());
    upload.onclick = () => this.#chooseFile("", (file) => this.#replaceDraft({ file }));
    sample.onclick = () => this.#replaceDraft({});
    this.parts.import.onclick = () => this.#chooseFile(".zip", (file) => this.#import(file));
    discard.onclick = () => this.#makeRoom();
    transcript.oninput = () => (accepted.checked = true); // whoever corrects it has read it
    draft.onsubmit = (event) => {
      event.preventDefault();
      this.#save();
    };
    const codes = Object.keys(gradio.passages);
    language.append(...codes.map((code) => new Option(languageName(code), code)));
    language.value = codes.find((code) => navigator.language.startsWith(code)) ?? codes[0];
    (language.onchange = () => (this.parts.passage.textContent = gradio.passages[language.value]))();
    window.addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault());
  }

  get #recording() {
    return Boolean(this.sound);
  }

  // An upload can be chosen again, but not what was recorded or typed.
  get #unsaved() {
    return Boolean(this.#draft?.passage || (this.#draft?.file && this.parts.name.value));
  }

  render() {
    const { toggle, reading, save, transcript, time } = this.parts;
    const saving = this.state !== "idle" && ["enrol", "import_voice"].includes(this.#job?.name);
    toggle.textContent = this.#recording ? "Stop" : "Record a voice";
    toggle.ariaPressed = String(this.#recording);
    reading.hidden = time.hidden = !this.#recording;
    save.disabled = transcript.disabled = this.state !== "idle";
    toggle.disabled = this.parts.discard.disabled = saving;
    for (const part of ["upload", "sample", "import"]) this.parts[part].disabled = saving || this.#recording;
  }

  // Recording

  async #record() {
    if (!(await this.#makeRoom()) || !(await this.openSound(UNTREATED, null, SAMPLE_RATE))) return;
    takeSpeakers(() => {}, this);
    this.#frames = [];
    this.#rate = this.sound.sampleRate;
    this.#wave.clear();
    this.enter("running");
    this.sound.capture(({ samples, peak }) => {
      const seconds = (this.#frames.push(samples) * samples.length) / this.#rate;
      this.#wave.push(peak);
      this.parts.time.textContent = clock(seconds);
      if (this.state === "running" && seconds >= this.#constants.maxSeconds) this.stop();
    });
    this.messages.status("Recording.");
  }

  get worthFinishing() {
    return this.state === "running";
  }

  endAudio() {
    this.#draft = { file: wavFile(this.#frames, this.#rate), passage: this.parts.passage.textContent };
    this.#audition();
  }

  // The draft

  #chooseFile(accept, action) {
    onFiles(this.parts.file, null, ([file]) => action(file));
    Object.assign(this.parts.file, { accept }).click();
  }

  // Tells whether the user has agreed to lose the draft.
  async #makeRoom() {
    if (this.#unsaved && !(await confirm("Discard the voice that you have not saved?", "Discard"))) return false;
    this.#draft = this.#job = null;
    this.parts.draft.hidden = this.parts.comparison.hidden = true;
    this.parts.draft.reset();
    for (const player of this.root.querySelectorAll("audio")) player.pause();
    this.messages.clear();
    this.reset(this.#hint);
    return true;
  }

  async #replaceDraft(draft) {
    if (!(await this.#makeRoom())) return;
    this.#draft = draft;
    this.#audition();
  }

  #audition() {
    const { transcript, accepted, agreed, name } = this.parts;
    const { file, passage } = this.#draft;
    const finish = (heard) => {
      [transcript.value, accepted.checked] = [heard.text, heard.accepted];
      if (!file) [name.value, agreed.checked] = [this.#constants.sampleName, true];
      this.reset(file ? "Check the words, give it a name, and save it." : "Piper made this clip. Save it to try it.");
    };
    this.#run("audition", { passage }, file, finish, () => this.#audition());
  }

  on_clip() {
    setSource(this.parts.preview, this.#frames, SAMPLE_RATE);
    this.parts.draft.hidden = false;
  }

  #save(overwrite = false) {
    const { name, transcript, accepted, agreed } = this.parts;
    if (this.state !== "idle") return;
    if (!agreed.checked) return this.on_error({ code: "agreed", text: "Tick the box to confirm that the speaker agreed." });
    const options = { name: name.value, transcript: transcript.value, accepted: accepted.checked, overwrite };
    this.#run("enrol", options, this.#draft.file, (voice) => this.#compare(voice), () => this.#save());
  }

  async #import(file) {
    if (await this.#makeRoom()) this.#run("import_voice", {}, file, (voice) => this.#compare(voice));
  }

  // The saved voice says the clip's first sentence.
  async #compare(voice) {
    const { draft, comparison, clip, clone, likeness } = this.parts;
    const gallery = await mounted("voices");
    this.#draft = null;
    draft.hidden = true;
    gallery.refresh(voice.id);
    clip.src = gallery.fileUrl("clip", voice);
    likeness.textContent = `${voice.clones ? "The clone" : "The approximate match"}, by ${voice.model}`;
    const saved = `Saved “${voice.name}”.`;
    const finish = () => {
      setSource(clone, this.#frames, SAMPLE_RATE);
      comparison.hidden = false;
      this.reset(saved);
      if (clone.checkVisibility()) clone.play().catch(() => {}); // a browser may allow only a click to start it
    };
    this.#run("hear_voice", { voice: voice.id, text: voice.transcript.match(FIRST_SENTENCE)?.[0] }, null, finish);
    this.#job.status = saved;
  }

  // Jobs

  async #run(name, options, file, finish, retry = null) {
    if (name !== "hear_voice") this.messages.clear();
    this.reset("");
    this.#job = { name, finish, retry, status: "Stopped." };
    this.#frames = [];
    this.enter("starting");
    this.on_progress({ text: "Starting…" });
    const current = this.watchRun();
    try {
      const path = file && (await this.upload(file)).path;
      if (current()) this.connect(name, { ...options, path }, SAMPLE_RATE);
    } catch {
      if (current()) this.on_dropped({ text: LOST });
    }
  }

  on_audio(samples) {
    this.#frames.push(samples);
  }

  on_error(error) {
    const job = this.#job;
    if (error.code === "name_taken") {
      job.status = "Choose another name.";
      confirm(`${error.text} Replace it?`, "Replace").then((yes) => yes && this.#save(true));
    } else if (job?.retry && !["input", "agreed"].includes(error.code)) {
      this.messages.show("error", error, { label: "Try again", action: job.retry });
    } else {
      if (this.parts.draft.hidden) this.#draft = null; // it was refused, so there is nothing to keep
      super.on_error(error);
    }
  }

  on_done({ completed, result }) {
    if (completed) this.#job.finish(result);
    else this.reset(this.#job.status);
  }

  on_dropped({ text }) {
    this.on_error({ code: "dropped", text });
    this.reset(this.#job.status);
  }
}

export const mount = (gradio) => new RecordPanel(gradio);
