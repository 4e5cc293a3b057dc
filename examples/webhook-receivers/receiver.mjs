// A webhook receiver for llmjobs.
//
//   npm install standardwebhooks
//   LLMJOBS_WEBHOOK_SECRET=$(llmjobs webhooks secret) node receiver.mjs

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const LARGEST_EVENT = 1024 * 1024;

const verifier = new Webhook(process.env.LLMJOBS_WEBHOOK_SECRET);
// In production, keep these ids in your database, in the transaction that does the work.
const handled = new Set();

// Your work goes here. A large answer is not in the event: fetch the job by its id.
function handle({ type, data }) {
  // An endpoint also gets the events of batches, workflows and budgets, whose data has other fields.
  const about = type.startsWith("job.") ? { job: data.id, text: data.output_text } : { data };
  console.log(JSON.stringify({ type, ...about }));
}

async function receive(request) {
  if (!(Number(request.headers["content-length"]) <= LARGEST_EVENT)) return 413;
  let event;
  try {
    // The signature covers the bytes as they came, so verify before parsing.
    event = verifier.verify(await buffer(request), request.headers);
  } catch {
    return 400;
  }
  // An event can come twice. If `handle` throws, its id is not kept and llmjobs sends it again.
  if (!handled.has(event.id)) {
    handle(event);
    handled.add(event.id);
  }
  return 204;
}

const server = createServer(async (request, response) => {
  const status = await receive(request).catch((error) => {
    console.error(error);
    return 500;
  });
  response.writeHead(status).end();
});
server.listen(Number(process.env.PORT ?? 9000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
