// The card that shows a take: its figures, its waveform, its segments and the buttons that play and stop it.

import { $, element, handingFocusTo, write } from "./dom.js";
import { showSegments } from "./segments.js";
import { Take } from "./take.js";
import { drawWaveform } from "./waveform.js";

let context, take, lastWhole, frame;
let underWay; // The AbortController of the request that is being answered.

export const shown = () => take;

/**
 * Plays the pieces that `source(signal)` yields. The last take stays until the first of them comes.
 * Call it within the user's gesture, or the browser will not let the audio start.
 */
export async function listen(sampleRate, source) {
  stop();
  const mine = (underWay = new AbortController());
  context ??= new AudioContext({ sampleRate });
  context.resume();
  refresh();
  let growing;
  try {
    for await (const piece of source(mine.signal)) {
      mine.signal.throwIfAborted();
      const isFirst = !growing;
      if (isFirst) {
        take?.stop();
        take = growing = new Take(context, piece.request);
        take.play();
      }
      growing.add(piece);
      refresh();
      // On a narrow screen the words are below the form.
      if (isFirst && !document.activeElement.matches("input, select, textarea")) $("play").scrollIntoView({ block: "nearest" });
    }
    mine.signal.throwIfAborted();
    growing?.finish({ cut: false });
    lastWhole = growing ?? lastWhole;
  } finally {
    if (underWay === mine) endRequest();
    refresh();
  }
}

export function pause() {
  take?.pause();
  refresh();
}

function endRequest() {
  underWay?.abort();
  underWay = null;
  if (take && !take.complete) take.finish({ cut: true });
}

function stop() {
  endRequest();
  take?.stop();
  refresh();
}

function play(from) {
  if (take?.seconds) take.play(from);
  refresh();
}

/** Draws now, and again on every frame for as long as the take plays. */
function refresh() {
  cancelAnimationFrame(frame);
  drawWaveform($("waveform"), take);
  handingFocusTo($("speak"), () => ($("stop").disabled = !underWay && !take?.playing));
  write("status", status());
  if (!take) return;
  showSegments(take, play);
  write("first", `${Math.round(take.firstWait * 1000)} ms`);
  write("rtf", take.seconds ? (take.lastWait / take.seconds).toPrecision(2) : "–");
  write("length", `${take.seconds.toFixed(1)} s`);
  write("play", take.playing ? "Pause" : "Play");
  write("download", take.cut ? "Download this part" : "Download WAV");
  $("play").disabled = !take.seconds;
  handingFocusTo($("play"), () => {
    $("download").disabled = !(take.seconds && take.complete);
    $("back").hidden = !(take.cut && lastWhole);
  });
  if (take.playing) frame = requestAnimationFrame(refresh);
}

function status() {
  if (underWay) return "Speaking…";
  return take ? `${take.cut ? "Cut short" : "Done"}, with seed ${take.request.seed}` : "Nothing spoken yet";
}

$("stop").onclick = stop;
$("play").onclick = () => (take.playing ? pause() : play());
$("back").onclick = () => {
  take.stop();
  take = lastWhole;
  refresh();
};
$("waveform").onclick = ({ offsetX, target }) => play((offsetX / target.clientWidth) * take?.seconds);
$("download").onclick = () => {
  const href = URL.createObjectURL(take.wav());
  element("a", { href, download: take.cut ? "speech-part.wav" : "speech.wav" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
new ResizeObserver(refresh).observe($("waveform"));
matchMedia("(prefers-color-scheme: dark)").onchange = refresh;
