// Stores a clip or a design as a voice. Each save has what the form held when it was asked for.

import { json, withJson } from "./api.js";
import * as clips from "./clips.js";
import { $, addLine, checked, handingFocusTo } from "./dom.js";
import * as player from "./player.js";
import { clearMessages, problem, report, reporting } from "./problems.js";
import { checkedRequest } from "./request.js";
import * as voices from "./voices.js";

const underWay = new Map(); // The outcome of each draft that is being saved.

/** The voice's name once it is stored. Nothing if that failed, which the user has then been told. */
export async function save({ replace = false } = {}) {
  const isDesign = checked("source") === "design";
  const written = writtenFields(), design = isDesign ? designToKeep() : null;
  const draft = { written, design, name: $("name").value.trim(), transcript: $("transcript").value.trim(), replace };
  draft.clip = isDesign ? null : await clips.finished();
  if (!draft.name) {
    $("name").focus();
    throw problem("name", "Give the voice a name.");
  }
  const twin = [...underWay.keys()].find((other) => other.clip === draft.clip && asText(other) === asText(draft));
  if (!twin) underWay.set(draft, store(draft));
  showProgress();
  return underWay.get(twin ?? draft);
}

const asText = JSON.stringify;
const writtenFields = () => asText([checked("source"), voices.chosen(), $("name").value, $("transcript").value]);
const isStillInForm = ({ written, clip }) => written === writtenFields() && (!clip || clip === clips.current());

/** The request whose speaker is to be kept: the one just heard, unless the form has since asked for another. */
function designToKeep() {
  const wanted = voices.chosen(), heard = player.shown()?.request;
  if (!wanted.instruct) throw problem("instruct", "Choose at least one attribute.");
  const isHeard =
    heard?.instruct === wanted.instruct &&
    (heard.language ?? "") === $("language").value &&
    ($("seed").value === "" || $("seed").valueAsNumber === heard.seed);
  return { isHeard, request: isHeard ? heard : { ...checkedRequest(), speed: undefined } };
}

async function store(draft) {
  try {
    const voice = await json("/audio/voices", postOf(draft));
    await voices.list().catch((error) => report(error, "voice-problem"));
    if (isStillInForm(draft)) {
      if (draft.clip) clips.discard();
      $("name").value = "";
      // The voice now has the pace that was heard, which the same speed would change a second time.
      if (draft.design?.request.speed === $("speed").valueAsNumber) $("speed").value = 1;
      voices.pick(voice.id);
    }
    addLine($("voice-note"), `Saved “${voice.id}”${detailOf(draft, voice)}`);
    return voice.id;
  } catch (error) {
    refuse(draft, error);
  } finally {
    underWay.delete(draft);
    showProgress();
  }
}

function postOf({ name, replace, design, clip, transcript }) {
  if (design) return withJson({ name, replace, ...design.request });
  const body = new FormData();
  for (const [field, value] of Object.entries({ name, replace, transcript, audio_sample: clip })) body.set(field, value);
  return { method: "POST", body };
}

function detailOf({ design }, { transcript }) {
  if (!design) return `. Its sample says: ${transcript}`;
  return design.isHeard ? ", with the speaker you just heard." : ", with a new speaker.";
}

function refuse(draft, error) {
  const isTaken = error.status === 409;
  if (isTaken) error = problem("name", "The server already has a voice of that name.");
  if (error.status === 413 && draft.clip) error = problem("audio_sample", "The file is too large for this server.");
  if (!isStillInForm(draft)) error.field = null; // The controls now hold something else.
  report(error, "voice-problem", `“${draft.name}” was not saved. `);
  if (!isTaken || !isStillInForm(draft)) return;
  $("replace").hidden = false;
  $("replace").scrollIntoView({ block: "nearest" });
}

function showProgress() {
  $("voice-progress").textContent = [...underWay.keys()].map(({ name }) => `Making “${name}”…`).join("\n");
}

$("save").onclick = reporting("voice-problem", save);
$("replace").onclick = () => handingFocusTo($("save"), reporting("voice-problem", () => save({ replace: true })));
// The offer is to replace the voice that was named, and no other.
$("name").oninput = () => $("replace").hidden || clearMessages();
