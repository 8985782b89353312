import { $ } from "./dom.js";
import { problem } from "./problems.js";
import * as voices from "./voices.js";

/** The speech request that the form holds, without the fields that are at their defaults. */
export function requestInForm() {
  const number = (id, usual) => ($(id).value === "" || $(id).valueAsNumber === usual ? undefined : $(id).valueAsNumber);
  const fields = { language: $("language").value || undefined, speed: number("speed", 1), seed: number("seed") };
  const entries = Object.entries({ input: $("text").value, ...voices.chosen(), ...fields });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

export function checkedRequest() {
  const { min, max, validity } = $("speed");
  if (!$("text").value.trim()) throw problem("input", "Type something to say.");
  if (!validity.valid) throw problem("speed", `The speed must be from ${min} to ${max}.`);
  if (!$("seed").validity.valid) throw problem("seed", "The seed must be a whole number of up to 15 digits, or empty.");
  return requestInForm();
}
