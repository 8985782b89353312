// A request as code. A JSON string or number is also a Python one, so JSON does all of the quoting.

import { BASE } from "./api.js";
import { session } from "./key.js";

const literal = JSON.stringify;
const inShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(request) {
  const body = literal({ ...request, response_format: "wav" }, null, 2).replaceAll("\n", "\n  ");
  return [
    `curl --fail ${inShell(`${BASE}/audio/speech`)}`,
    ...(session.key ? [`-H "Authorization: Bearer $OMNIVOICE_API_KEY"`] : []),
    "-H 'Content-Type: application/json'",
    `-d ${inShell(body)}`,
    "-o speech.wav",
  ].join(" \\\n  ");
}

export function python({ input, voice = "", speed, ...ours }) {
  const named = Object.entries({ model: "omnivoice", input, voice, speed, response_format: "wav" })
    .concat(Object.keys(ours).length ? [["extra_body", ours]] : [])
    .filter(([, value]) => value !== undefined);
  const key = session.key ? 'os.environ["OMNIVOICE_API_KEY"]' : '"unused"';
  return `${session.key ? "import os\n\n" : ""}from openai import OpenAI

client = OpenAI(base_url=${literal(BASE)}, api_key=${key})
with client.audio.speech.with_streaming_response.create(
${named.map(([name, value]) => `    ${name}=${literal(value)},`).join("\n")}
) as response:
    response.stream_to_file("speech.wav")`;
}
