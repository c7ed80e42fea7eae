// Sending a file by tus. It goes on after a lost connection, and after a reload if the file is chosen again.

import { ApiError, csrfHeader, path, send, session } from "../kit/api.js";
import { redraw } from "../kit/dom.js";

const TUS = { "Tus-Resumable": "1.0.0" };
// Each is compressed as a gzip member of its own, so resuming needs only the block that broke off.
const PACKED_BLOCK = 8 << 20;
const PLAIN_BLOCK = 64 << 20;
const LONGEST_PAUSE = 10000;
// gzip, zip and xlsx, zstd, bzip2, xz, 7z, rar, xar, Parquet
const COMPRESSED = /^(\x1f\x8b|PK[\x03\x05\x07]|\(\xb5\/\xfd|BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|xar!\0|PAR1\x15)/;

/** The transfers of this tab, by their executions' ids. */
export const transfers = new Map();

export async function isCompressed(file) {
  return COMPRESSED.test(String.fromCharCode(...new Uint8Array(await file.slice(0, 8).arrayBuffer())));
}

export class Transfer {
  // Bytes of the file that are compressed, what they came to, and how many the server has been sent.
  read = 0;
  packed = 0;
  sent = 0;
  isSent = false;
  isResumed = false;
  // Why it is waiting to try again, or why it has stopped.
  hitch = null;
  error = null;
  #stop = new AbortController();

  /** `packing` is "compress", "already" or "skip". */
  constructor(file, options, packing) {
    Object.assign(this, { file, options, packing });
    this.key = `forebay.upload ${JSON.stringify([session.user.name, file.name, file.size, file.lastModified, packing, options])}`;
  }

  /** Returns the execution's id, while the bytes are still on their way. */
  async start() {
    const kept = JSON.parse(localStorage.getItem(this.key));
    const offset = kept && (await this.#offset(kept.id).catch(() => null));
    this.isResumed = Number.isInteger(offset);
    const place = this.isResumed ? kept : { id: await this.#create(), read: 0, packed: 0 };
    transfers.set((this.id = place.id), this);
    this.#run(place, offset ?? 0).catch((error) => {
      if (!this.#stop.signal.aborted) this.error = error.name === "NotReadableError" ? "The file changed while it was being sent." : error.message;
      redraw();
    });
    return this.id;
  }

  get isActive() {
    return !(this.isSent || this.error || this.#stop.signal.aborted);
  }

  async cancel() {
    this.#stop.abort();
    localStorage.removeItem(this.key);
    await send("DELETE", path`uploads/${this.id}`, { headers: TUS });
  }

  async #create() {
    const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));
    const given = Object.entries({ filename: this.file.name, ...this.options }).filter(([, value]) => value);
    const length = this.packing === "compress" ? { "Upload-Defer-Length": "1" } : { "Upload-Length": String(this.file.size) };
    const headers = { ...TUS, ...length, "Upload-Metadata": given.map(([name, value]) => `${name} ${base64(value)}`).join(",") };
    return (await send("POST", path`uploads`, { headers })).headers.get("forebay-execution");
  }

  async #run(place, offset) {
    const size = this.packing === "compress" ? PACKED_BLOCK : PLAIN_BLOCK;
    let { read, packed } = place;
    let coming = this.#block(read, size);
    do {
      localStorage.setItem(this.key, JSON.stringify({ id: this.id, read, packed }));
      const block = await coming;
      read = Math.min(read + size, this.file.size);
      Object.assign(this, { read, packed: packed + block.size });
      if (read < this.file.size) (coming = this.#block(read, size)).catch(() => {});
      offset = await this.#deliver(block, packed, offset, read === this.file.size);
      packed += block.size;
    } while (read < this.file.size);
    localStorage.removeItem(this.key);
    Object.assign(this, { sent: packed, isSent: true });
    redraw();
  }

  async #block(start, size) {
    const slice = this.file.slice(start, start + size);
    return this.packing === "compress" ? new Response(slice.stream().pipeThrough(new CompressionStream("gzip"))).blob() : slice;
  }

  /** The block begins at `start` of the upload, which the server has up to `offset`. */
  async #deliver(block, start, offset, isLast) {
    const length = isLast ? { "Upload-Length": String(start + block.size) } : {};
    for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
      try {
        offset ??= await this.#offset(this.id);
        this.hitch = null;
        return await this.#patch(block.slice(offset - start), offset, length);
      } catch (error) {
        const isPassing = [0, 429, 502, 503, 504].includes(error.status) || ["offset_mismatch", "upload_timed_out"].includes(error.problem?.code);
        if (!isPassing || this.#stop.signal.aborted) throw error;
        await block.slice(0, 1).arrayBuffer(); // a file that has changed looks like a lost connection
        [this.hitch, offset] = [error.message, null];
        redraw();
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    }
  }

  async #offset(id) {
    const response = await send("HEAD", path`uploads/${id}`, { headers: TUS, signal: this.#stop.signal });
    return Number(response.headers.get("upload-offset"));
  }

  /** fetch tells nothing of an upload's progress. */
  #patch(body, offset, more) {
    this.#stop.signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
      request.open("PATCH", path`uploads/${this.id}`);
      const headers = { ...TUS, ...csrfHeader(), ...more, "Upload-Offset": offset, "Content-Type": "application/offset+octet-stream" };
      for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
      request.upload.onprogress = ({ loaded }) => ((this.sent = offset + loaded), redraw());
      request.onloadend = () => (request.status === 204 ? resolve(offset + body.size) : reject(new ApiError(request.status, request.response)));
      this.#stop.signal.onabort = () => request.abort();
      request.send(body);
    });
  }
}

addEventListener("beforeunload", (event) => {
  if ([...transfers.values()].some((each) => each.isActive)) event.preventDefault();
});
