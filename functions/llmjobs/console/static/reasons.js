// Why a job waits, in an operator's words.

import { words } from "./format.js";

const REASONS = {
  running: ["info", "Running"],
  starting: ["info", "About to start"],
  provider_batch_pool: ["info", "A provider batch is being gathered"],
  provider_batch: ["info", "In a provider batch"],
  background_call: ["info", "In the background at the provider"],
  reading_documents: ["info", "Documents to be read"],
  equal_job: ["info", "An equal job is getting the answer"],
  provider_unavailable: ["bad", "The provider is failing"],
  provider_refused_key: ["bad", "The provider refuses the key"],
  tenant_rate_limit: ["warn", "The tenant's rate limit"],
  provider_key_missing: ["bad", "The provider has no key"],
  retry_backoff: ["bad", "A call failed, and will be retried"],
  rate_limit: ["warn", "The provider's rate limit"],
  max_in_flight: ["warn", "The limit on calls in flight"],
  max_unfinished_jobs: ["warn", "The tenant's limit on unfinished jobs"],
  provider_paused: ["warn", "The provider is paused"],
  tenant_paused: ["warn", "The tenant is paused"],
  monthly_budget: ["warn", "The monthly budget is spent or reserved"],
  cost_cap: ["warn", "The cost cap is reserved"],
  capacity: ["warn", "No worker is free"],
  // Only a job's timeline has these.
  queue: ["info", "In the queue"],
  until_retried: ["info", "Ended, until it was retried"],
  earlier_attempts: ["info", "Earlier attempts"],
  unknown: ["info", "Not recorded"],
  internal_error: ["bad", "A fault in the service"],
};

export function explain(reason) {
  const [tone, text] = REASONS[reason] ?? ["warn", words(reason)];
  return { tone, text };
}

export const waitingFor = (reason) => `Waiting: ${explain(reason).text.replace(/^./, (first) => first.toLowerCase())}`;
