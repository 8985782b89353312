// Connects to the server, speaks what the form holds, and shows that request as code.

import { json, speak } from "./api.js";
import { isClip } from "./clips.js";
import { $, checked } from "./dom.js";
import { session } from "./key.js";
import * as player from "./player.js";
import { inPageWords, problem, reporting } from "./problems.js";
import { checkedRequest, requestInForm } from "./request.js";
import { save } from "./saving.js";
import * as snippets from "./snippets.js";
import * as voices from "./voices.js";

const RETRY_MS = 1000;
let server;
let shown; // The request that the code is for: the last one spoken, until the form changes.

async function connect() {
  try {
    server = await json("/info");
    await voices.setUp(server);
  } catch (error) {
    $("server").textContent = inPageWords(error);
    if (error.status !== 403) setTimeout(connect, RETRY_MS);
    return;
  }
  const languages = Object.entries(server.languages).sort((a, b) => a[1].localeCompare(b[1]));
  $("language").replaceChildren($("language")[0], ...languages.map(([id, name]) => new Option(name, id)));
  $("server").textContent = [server.model, server.device, server.backend, server.precision].join(" · ");
  $("random").hidden = !server.random_weights;
  $("studio").hidden = false;
  if (session.key) $("text").focus();
}

function showCode(request = shown) {
  shown = request;
  $("code").textContent = snippets[checked("code")](request);
  $("copy").textContent = "Copy";
}

async function say() {
  const request = checkedRequest();
  try {
    await player.listen(server.sample_rate, (signal) => piecesOf(request, signal));
  } catch (error) {
    if (error.field !== "voice" || !error.message.includes("no voice called")) throw error;
    await voices.list();
    throw problem("voice", `“${request.voice}” is no longer on the server. Pick another voice.`);
  }
}

/** Each piece comes with the request that would give the same audio again. */
async function* piecesOf(request, signal) {
  if (isClip(checked("source")) && !(await save())) return; // A clip can speak only as a stored voice.
  let seeded;
  for await (const piece of speak(request, signal)) {
    if (!seeded) showCode((seeded = { ...request, seed: piece.seed }));
    yield { ...piece, request: seeded };
  }
}

$("request").onsubmit = (event) => {
  event.preventDefault();
  reporting("speak-problem", say)();
};
$("request").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  if (event.ctrlKey || event.metaKey) $("speak").click();
  else if (event.target === $("name") && !event.isComposing) $("save").click();
  else return;
  event.preventDefault();
};
$("request").oninput = () => showCode(requestInForm());
$("back").addEventListener("click", () => showCode(player.shown().request));
for (const radio of document.getElementsByName("code")) radio.onchange = () => showCode();
$("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(snippets[checked("code")](shown));
    $("copy").textContent = "Copied";
  } catch { // Over plain HTTP there is no clipboard to write to.
    getSelection().selectAllChildren($("code"));
    $("copy").textContent = "Selected: copy it";
  }
};
connect();
