// Shows a failure in the page's own words, beside the control that can mend it.

import { $, addLine } from "./dom.js";

// For each of the API's fields: what the page calls it, where its problems go, and its controls.
const FIELDS = {
  input: ["The text", "text-problem", "text"],
  audio_sample: ["The recording", "clip-problem", "record", "file"],
  transcript: ["What is said in the recording", "transcript-problem", "transcript"],
  instruct: ["The design", "attributes-problem", "attributes"],
  name: ["The name", "voice-problem", "name"],
  voice: ["The voice", "voice-problem", "voice"],
  language: ["The language", "options-problem", "language"],
  speed: ["The speed", "options-problem", "speed"],
  seed: ["The seed", "options-problem", "seed"],
};
const BY_STATUS = {
  401: "The server needs an API key.",
  408: "The connection was too slow. Try again.",
  413: "That is more than this server takes at once.",
  500: "The server failed. Its log has the details.",
  503: "The server is starting or stopping. Try again shortly.",
};

/** A failure that the page has worded itself. `field` is the API's name for what is at fault. */
export const problem = (field, message) => Object.assign(new Error(message), { field });

/** The API says "speed: must be…", "transcript: it is…" or "audio_sample: the recording is…". */
export function inPageWords({ message, status, field }) {
  if (!status) return message;
  if (status in BY_STATUS) return BY_STATUS[status];
  const said = message.replace(`${field}: `, "");
  const predicate = said.match(/^(?:it )?((?:is|has|must|takes) .*)/s)?.[1];
  const sentence = predicate && field in FIELDS ? `${FIELDS[field][0]} ${predicate}` : said;
  return sentence.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.?])$/, ".");
}

/** `place` is for a failure that no visible control is at fault for. */
export function report(error, place, preface = "") {
  if (error.name === "AbortError") return;
  const [, own, ...ids] = FIELDS[error.field] ?? [];
  const control = ids.map($).find((one) => !one.closest("[hidden]"));
  const line = $(control ? own : place);
  control?.setAttribute("aria-invalid", "true");
  control?.setAttribute("aria-describedby", own);
  addLine(line, preface + inPageWords(error));
  line.scrollIntoView({ block: "nearest" });
}

/** What was said of earlier actions is stale once another begins. */
export function clearMessages() {
  for (const line of $("request").querySelectorAll(".problem")) line.textContent = "";
  for (const control of $("request").querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  $("replace").hidden = true;
  $("voice-note").textContent = "";
}

/** A handler for a button, whose failures go to `place` by default. */
export const reporting = (place, work) => async () => {
  clearMessages();
  try {
    await work();
  } catch (error) {
    report(error, place);
  }
};
