// The Voice part of the form: its tabs, the server's voices and a design's attributes.

import { json } from "./api.js";
import * as clips from "./clips.js";
import { $, checked, element, handingFocusTo } from "./dom.js";
import { clearMessages, reporting } from "./problems.js";

let stored = new Set();
let listings = 0, newestListed = 0;

export async function setUp({ attributes, can_clone, default_voice }) {
  const menu = ([group, words]) =>
    element("label", {}, group, element("select", {}, new Option("any", ""), ...words.map((word) => new Option(word))));
  $("attributes").replaceChildren(...Object.entries(attributes).map(menu));
  for (const radio of document.getElementsByName("source")) radio.disabled = !can_clone && clips.isClip(radio.value);
  await list();
  pick(default_voice);
  if (!can_clone) $("voice-note").textContent = "This server does not clone recordings.";
}

/** The request's fields for the voice. A clip will have its name once it is saved. */
export function chosen() {
  if (checked("source") === "pick") return { voice: $("voice").value };
  if (checked("source") !== "design") return { voice: $("name").value.trim() };
  const words = [...$("attributes").querySelectorAll("select")].map((menu) => menu.value);
  return { instruct: words.filter(Boolean).join(", ") || undefined };
}

/** Reads the server's voices again. The one that is picked stays so. */
export async function list() {
  const mine = ++listings;
  const { data } = await json("/audio/voices");
  if (mine < newestListed) return;
  newestListed = mine;
  const group = (label, voices) => {
    const options = voices.map(({ id, prompt }) => new Option(prompt ? `${id} (${prompt})` : id, id));
    return voices.length ? [element("optgroup", { label }, ...options)] : [];
  };
  const own = data.filter((voice) => !voice.stock), picked = $("voice").value;
  stored = new Set(own.map((voice) => voice.id));
  $("voice").replaceChildren(...group("Stored", own), ...group("Stock", data.filter((voice) => voice.stock)));
  select(picked);
}

/** Turns to the Pick tab, and to this voice in it. */
export function pick(name) {
  document.querySelector("input[name=source][value=pick]").checked = true;
  handingFocusTo($("voice"), showTab);
  select(name);
}

function select(name) {
  if ([...$("voice").options].some(({ value }) => value === name)) $("voice").value = name;
  $("voice").dispatchEvent(new Event("input", { bubbles: true }));
}

function showTab() {
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(checked("source"));
  clips.show();
}

async function remove() {
  const name = $("voice").value;
  if (!confirm(`Delete the voice “${name}” for everybody who uses this server?`)) return;
  // The server ignores the space, without which the browser would take "." and ".." for folders.
  await json(`/audio/voices/${encodeURIComponent(`${name} `)}`, { method: "DELETE" }).catch((error) => {
    if (error.status !== 404) throw error; // Somebody else has deleted it.
  });
  await list();
  $("voice-note").textContent = `Deleted “${name}”.`;
}

for (const radio of document.getElementsByName("source")) {
  radio.onchange = () => {
    clearMessages();
    showTab();
  };
}
$("voice").oninput = () => handingFocusTo($("voice"), () => ($("delete").disabled = !stored.has($("voice").value)));
$("delete").onclick = reporting("voice-problem", remove);
showTab();
