// One request's audio, which can be played while it still grows.

const LEAD = 0.03; // Seconds between scheduling audio and its start.
const PEAKS_A_SECOND = 100;

export class Take {
  #context;
  #pieces = [];
  #sources = new Set();
  #origin = 0; // The context's time at which the take would have begun, had it played with no gap.
  #pausedAt = 0;
  playing = false;
  complete = false; // No more audio will come.
  cut = false; // It was stopped, or broke off, before the text's end.
  firstWait = 0; // Seconds from the request to its first audio, and to its latest.
  lastWait = 0;
  seconds = 0;
  segments = [];
  peaks = [];

  /** `context` runs at the audio's own rate, so that pieces join with no click. */
  constructor(context, request) {
    this.#context = context;
    this.request = request;
  }

  get position() {
    if (!this.playing) return this.#pausedAt;
    return Math.min(Math.max(this.#context.currentTime - this.#origin, 0), this.seconds);
  }

  add({ samples, segments, waited }) {
    this.firstWait ||= waited;
    this.lastWait = waited;
    this.segments.push(...segments);
    if (!samples.length) return;
    const rate = this.#context.sampleRate;
    const piece = { samples, start: this.seconds, end: this.seconds + samples.length / rate };
    for (let at = 0; at < samples.length; at++) {
      const index = Math.floor((piece.start + at / rate) * PEAKS_A_SECOND);
      this.peaks[index] = Math.max(this.peaks[index] ?? 0, Math.abs(samples[at]));
    }
    this.#pieces.push(piece);
    this.seconds = piece.end;
    if (!this.playing) return;
    if (this.#origin + piece.start < this.#context.currentTime || !this.#sources.size) this.#startAt(piece.start);
    this.#schedule(piece, piece.start);
  }

  finish({ cut }) {
    this.complete = true;
    this.cut = cut;
    this.#pauseAtEnd();
  }

  play(from = this.complete && this.position >= this.seconds ? 0 : this.position) {
    this.pause();
    this.#context.resume();
    this.playing = true;
    this.#startAt(from);
    for (const piece of this.#pieces) if (piece.end > from) this.#schedule(piece, Math.max(from, piece.start));
    this.#pauseAtEnd();
  }

  pause() {
    this.#pausedAt = this.position;
    this.playing = false;
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
  }

  stop() {
    this.pause();
    this.#pausedAt = 0;
  }

  wav() {
    const rate = this.#context.sampleRate;
    const data = new Blob(this.#pieces.map((piece) => piece.samples));
    const words = (...values) => new Uint32Array(values);
    const monoPcm = 0x0001_0001, sixteenBits = 0x0010_0002; // Each is two 16-bit fields of the header.
    const format = words(16, monoPcm, rate, 2 * rate, sixteenBits);
    const parts = ["RIFF", words(36 + data.size), "WAVEfmt ", format, "data", words(data.size), data];
    return new Blob(parts, { type: "audio/wav" });
  }

  #startAt(seconds) {
    const rate = this.#context.sampleRate;
    this.#origin = Math.ceil((this.#context.currentTime + LEAD - seconds) * rate) / rate;
  }

  #schedule({ samples, start }, from) {
    const buffer = this.#context.createBuffer(1, samples.length, this.#context.sampleRate);
    const channel = buffer.getChannelData(0);
    for (let at = 0; at < samples.length; at++) channel[at] = samples[at] / 32768;
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => this.#sources.delete(source) && this.#pauseAtEnd();
    source.start(this.#origin + from, from - start);
    this.#sources.add(source);
  }

  #pauseAtEnd() {
    if (!this.playing || !this.complete || this.#sources.size) return;
    this.playing = false;
    this.#pausedAt = this.seconds;
  }
}
