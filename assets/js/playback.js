// Hearing a transcript: the whole recording once it is stored, and line by line while it is being written.

const LEAD_SECONDS = 0.15; // of audio played before and after a line
const WORD_LEAD_SECONDS = 1.5;
const SKIP_SECONDS = 3;

export class Playback {
  onmissing = () => {}; // the audio cannot be loaded
  #parts;
  #lines;
  #heard = -1; // the index of the line

  constructor(parts, lines) {
    [this.#parts, this.#lines] = [parts, lines];
    const { player, excerpt, speed, transcript } = parts;
    player.ontimeupdate = () => this.#follow(player.seeking);
    player.onseeking = () => this.#follow(true);
    speed.onchange = () => (player.defaultPlaybackRate = player.playbackRate = Number(speed.value));
    excerpt.onpause = () => excerpt.paused && this.#mark(-1);
    player.onerror = excerpt.onerror = () => {
      this.#mark(-1);
      this.onmissing();
    };
    transcript.addEventListener("keydown", (event) => this.#key(event));
  }

  // Of the history entry at this address. With null, there is no whole recording to play.
  load(entryUrl) {
    const { player, excerpt, listen } = this.#parts;
    excerpt.pause();
    this.#mark(-1);
    listen.hidden = !entryUrl;
    if (entryUrl) player.src = `${entryUrl}/export/wav`;
    else player.removeAttribute("src");
    player.load();
  }

  // If the line is being heard already, `toggles` pauses it, false lets it go on, and null starts it again.
  // It plays from its start, or from a little before the `time` of one of its words.
  play(index, toggles, entryUrl, time = 0) {
    const { player, excerpt, listen } = this.#parts;
    const audio = listen.hidden ? excerpt : player;
    if (index === this.#heard && !audio.paused && toggles !== null) return toggles && audio.pause();
    const line = this.#lines.all[index];
    const start = Math.max(0, line.start - LEAD_SECONDS, time - WORD_LEAD_SECONDS);
    if (audio === excerpt) excerpt.src = `${entryUrl}/excerpt?start=${start}&end=${line.end + LEAD_SECONDS}`;
    else if (player.error) player.load(); // the app may be back
    if (audio === player) player.currentTime = start;
    this.#mark(index);
    audio.play().catch(() => {}); // another click came first, or `onerror` tells the user
  }

  playFrom(time) {
    this.#parts.player.currentTime = Math.max(0, time - LEAD_SECONDS);
    this.#parts.player.play().catch(() => {});
  }

  #mark(index, how) {
    this.#lines.mark((this.#heard = index), how);
  }

  // The line that began last. With two channels, lines are not in the order of their starts.
  #follow(jumped) {
    const { player, listen } = this.#parts;
    if (listen.hidden) return;
    const [now, lines] = [player.currentTime + LEAD_SECONDS + 0.001, this.#lines.all];
    const later = (best, { start }, index) => (start <= now && !(lines[best]?.start >= start) ? index : best);
    this.#mark(lines.reduce(later, -1), { jumped });
  }

  #key(event) {
    const { player, speed, listen } = this.#parts;
    const toggle = () => (player.paused ? player.play().catch(() => {}) : player.pause());
    const changeSpeed = (step) => {
      speed.selectedIndex = Math.max(0, Math.min(speed.length - 1, speed.selectedIndex + step));
      speed.onchange();
    };
    const keys = {
      " ": toggle,
      ArrowLeft: () => (player.currentTime -= SKIP_SECONDS),
      ArrowRight: () => (player.currentTime += SKIP_SECONDS),
      "-": () => changeSpeed(-1),
      "+": () => changeSpeed(1),
    };
    const command = event.ctrlKey || event.metaKey;
    const outsideFields = event.target.matches(".line, .lines") && !command && !event.altKey;
    const action = command && event.key === "Enter" ? toggle : outsideFields && keys[event.key];
    if (!action || listen.hidden) return;
    event.preventDefault();
    action();
  }
}
