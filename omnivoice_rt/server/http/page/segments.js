// A take's segments in the author's own words, with the word that is being spoken marked.

import { $, element } from "./dom.js";

let listed, characters, marked;
let rows = []; // For each segment: its times, its button, and the times and span of each word.

export function showSegments(take, play) {
  if (take !== listed) {
    [listed, rows] = [take, []];
    characters = [...take.request.input]; // An offset counts code points, which a string's index does not.
    $("segments").replaceChildren();
  }
  for (const segment of take.segments.slice(rows.length)) rows.push(addRow(segment, play));
  const now = take.position, isUnderWay = take.playing || now > 0;
  const row = isUnderWay ? rows.find(({ start, end }) => start <= now && now < end) : undefined;
  mark(row?.button, row?.words.findLast(({ start }) => start <= now)?.span);
}

function addRow({ text, start, end, words: timed }, play) {
  const line = element("span", { dir: "auto" }, timed.length ? "" : text);
  let reached = timed[0]?.offset;
  const words = timed.map((word) => {
    const span = element("span", {}, word.text);
    line.append(characters.slice(reached, word.offset).join(""), span);
    reached = word.offset + [...word.text].length;
    return { start: word.start, span };
  });
  const time = element("time", {}, `${start.toFixed(1)} s`);
  const button = element("button", { type: "button", onclick: () => play(start) }, time, line);
  $("segments").append(element("li", {}, button));
  return { start, end, button, words };
}

function mark(button, span) {
  if (marked?.button === button && marked?.span === span) return;
  marked?.button?.removeAttribute("aria-current");
  marked?.span?.classList.remove("spoken");
  marked = { button, span };
  button?.setAttribute("aria-current", "true");
  span?.classList.add("spoken");
  if (span && !$("segments").matches(":hover")) follow(span);
}

/** Scrolls the list alone: `scrollIntoView` would move the page too, from under whoever is typing. */
function follow(span) {
  const list = $("segments"), word = span.getBoundingClientRect(), view = list.getBoundingClientRect();
  if (word.top < view.top || word.bottom > view.bottom) list.scrollTop += word.top - view.top - word.height;
}
