// The clip to clone, which is recorded or uploaded.

import { $, checked, write } from "./dom.js";
import * as player from "./player.js";
import { problem, reporting } from "./problems.js";
import { MAX_SECONDS, record } from "./recorder.js";

const LEVEL_FALL = 1; // Decibels a frame, so that the meter does not flicker.
const clips = { record: null, upload: null };
let recording, isOpening = false, previewed = null;

export const isClip = (source) => source in clips;

/** The clip of the open tab. There is none while another is being recorded in its place. */
export const current = () => (checked("source") === "record" && (recording || isOpening) ? null : clips[checked("source")]);

/** The clip to save. A recording that is under way ends here, and is the one. */
export function finished() {
  if (checked("source") === "record" && recording) {
    recording.stop();
    return recording.clip;
  }
  if (current()) return current();
  if (checked("source") === "upload") throw problem("audio_sample", "Choose a file first.");
  throw problem("audio_sample", isOpening ? "Allow the microphone, and record a clip first." : "Record a clip first.");
}

/** Forgets a clip that has become a voice, and its words. */
export function discard() {
  if (checked("source") === "upload") $("file").value = "";
  clips[checked("source")] = null;
  $("transcript").value = "";
}

export function show() {
  if (checked("source") !== "record") recording?.stop();
  write("record", recording ? "Stop recording" : clips.record ? "Record again" : "Start recording");
  $("record").classList.toggle("recording", Boolean(recording));
  $("level").hidden = $("timer").hidden = !recording;
  if (previewed === current()) return;
  previewed = current();
  URL.revokeObjectURL($("clip").src);
  $("clip").pause();
  $("clip").hidden = !previewed;
  if (previewed) $("clip").src = URL.createObjectURL(previewed);
}

async function recordClip() {
  player.pause(); // The microphone would hear it.
  isOpening = true;
  show();
  try {
    recording = await record();
    isOpening = false;
    show();
    monitor(recording);
    const isWanted = checked("source") === "record"; // The user may have moved on while the browser asked.
    const clip = await recording.clip;
    if (isWanted) clips.record = clip;
  } finally {
    recording = null;
    isOpening = false;
    show();
  }
}

function monitor(watched) {
  if (watched !== recording) return;
  write("timer", `${Math.floor(watched.seconds())} of ${MAX_SECONDS} s`);
  $("level").value = Math.max(watched.level(), $("level").value - LEVEL_FALL);
  requestAnimationFrame(() => monitor(watched));
}

$("record").onclick = reporting("clip-problem", () => (recording ? recording.stop() : isOpening || recordClip()));
$("file").onchange = reporting("clip-problem", () => {
  clips.upload = $("file").files[0];
  show();
});
