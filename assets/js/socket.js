// One session's WebSocket. speech/server/page/socket.py describes the messages.

const MAX_UNSENT_BYTES = 2 ** 20; // some 20 s of audio: the connection is dead, if not yet closed

export class Socket {
  #socket;
  #onmessage;

  // Calls `onmessage(type, message)`. Besides the server's types there are "audio" and "dropped".
  constructor(sessionUrl, sampleRate, onmessage) {
    this.#onmessage = onmessage;
    this.#socket = new WebSocket(`${sessionUrl.replace(/^http/, "ws")}/socket?rate=${sampleRate}`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = () => onmessage("dropped");
  }

  get open() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  send(type) {
    if (this.open) this.#socket.send(JSON.stringify({ type }));
  }

  sendAudio(samples) {
    if (!this.open) return;
    this.#socket.send(samples);
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) {
      this.close();
      this.#onmessage("dropped");
    }
  }

  // No handler is called after this.
  close() {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #receive(data) {
    if (typeof data !== "string") return this.#onmessage("audio", new Int16Array(data));
    const message = JSON.parse(data);
    if (message.type === "done") this.close();
    this.#onmessage(message.type, message);
  }
}
