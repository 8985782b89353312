// Asks for the API key, whenever the server wants one.

import { $ } from "./dom.js";

/** The key lives here alone: it is neither stored nor shown in the code to copy. */
export const session = { key: "" };
let answer;

/** Whether the user gave a key. Calls that are refused together share one question. */
export function askForKey() {
  return (answer ??= new Promise((resolve) => {
    $("key-problem").textContent = session.key ? "The server does not know that key." : "";
    $("lock").returnValue = "";
    $("lock").onclose = () => {
      answer = null;
      resolve($("lock").returnValue === "given");
    };
    $("lock").showModal();
    $("key").select();
  }));
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  const key = $("key").value.trim();
  if (!/^[!-~]+$/.test(key)) return ($("key-problem").textContent = "A key has only ASCII letters, digits and signs.");
  session.key = key;
  $("lock").close("given");
};
