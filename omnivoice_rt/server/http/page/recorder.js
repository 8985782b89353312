export const MAX_SECONDS = 29; // The server takes clips of up to 30 s.
const NOT_OPENED = {
  NotAllowedError: "The page may not use the microphone. Allow it in the browser's address bar, or upload a file.",
  NotFoundError: "No microphone was found. Connect one, or upload a file.",
};

/** Opens the microphone. `clip` settles when `stop` is called or time runs out, and the microphone is closed. */
export async function record() {
  if (!navigator.mediaDevices) throw new Error("Browsers record only over HTTPS or on localhost. Upload a file.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(({ name }) => {
    throw new Error(NOT_OPENED[name] ?? "The microphone did not open. Another program may be using it.");
  });
  const recorder = new MediaRecorder(microphone), context = new AudioContext();
  const analyser = context.createAnalyser(), latest = new Float32Array(analyser.fftSize);
  context.createMediaStreamSource(microphone).connect(analyser);
  const stop = () => recorder.state === "recording" && recorder.stop();
  const began = performance.now(), timer = setTimeout(stop, MAX_SECONDS * 1000);
  const clip = new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      clearTimeout(timer);
      for (const track of microphone.getTracks()) track.stop();
      context.close();
      resolve(data);
    };
  });
  recorder.start();
  return {
    stop,
    clip,
    seconds: () => (performance.now() - began) / 1000,
    /** The latest peak, in decibels below full scale. */
    level() {
      analyser.getFloatTimeDomainData(latest);
      return 20 * Math.log10(Math.max(...latest.map(Math.abs), 1e-5));
    },
  };
}
