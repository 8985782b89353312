// The server's API. The address is relative, so the page also works under a proxy's prefix.

import { askForKey, session } from "./key.js";

export const BASE = new URL("../v1", import.meta.url).href;

/** `{ response, sentAt }`. A call that is refused for its key is sent again once the user has given one. */
async function send(path, options = {}) {
  for (;;) {
    const { key } = session, sentAt = performance.now();
    const headers = { ...options.headers, ...(key && { authorization: `Bearer ${key}` }) };
    const response = await fetch(BASE + path, { ...options, headers }).catch(lost("The server cannot be reached."));
    if (response.ok) return { response, sentAt };
    if (response.status === 401 && (key !== session.key || (await askForKey()))) continue;
    throw refusal((await response.json().catch(() => null))?.error, response.status);
  }
}

export async function json(path, options) {
  const { response } = await send(path, options);
  return response.json().catch(lost("The connection was lost."));
}

export const withJson = (fields) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(fields),
});

/** Yields `{ samples, segments, seed, waited }` for each piece of audio as it comes. */
export async function* speak(request, signal) {
  const fields = { ...request, response_format: "pcm", stream_format: "sse" };
  const { response, sentAt } = await send("/audio/speech", { ...withJson(fields), signal });
  const seed = Number(response.headers.get("x-seed"));
  const reader = response.body.getReader(), decoder = new TextDecoder();
  const brokenOff = "The connection was lost before the audio ended.";
  let unfinished = "";
  for (let part; !(part = await reader.read().catch(lost(brokenOff))).done; ) {
    const messages = (unfinished + decoder.decode(part.value, { stream: true })).split("\n\n");
    unfinished = messages.pop();
    for (const message of messages) {
      signal.throwIfAborted();
      const event = JSON.parse(message.slice("data: ".length));
      if (event.error) throw refusal(event.error, event.error.type === "server_error" ? 500 : 400);
      if (event.type === "speech.audio.done") return;
      const waited = (performance.now() - sentAt) / 1000;
      yield { samples: samplesOf(event.audio), segments: event.segments, seed, waited };
    }
  }
  throw new Error(brokenOff);
}

const lost = (message) => (error) => {
  throw error.name === "AbortError" ? error : new Error(message);
};

/** A proxy's refusal has a status, but not the API's body. */
function refusal(body, status) {
  return Object.assign(new Error(body?.message ?? `The server answered ${status}.`), { status, field: body?.param });
}

function samplesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Int16Array(bytes.buffer);
}
