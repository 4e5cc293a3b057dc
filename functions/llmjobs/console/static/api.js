// Calls to the API, with the key that this tab signed in with.

import { parseJson } from "./json.js";

// This file is served from ROOT/console/VERSION/, whatever prefix ROOT has.
const ROOT = new URL("../../", import.meta.url);
const KEY_SLOT = `llmjobs key ${ROOT.pathname}`;
const TIMEOUT_MS = 35_000;

export const session = {
  me: null,
  onRefused: () => {},
  get isAdmin() {
    return this.me.role === "admin";
  },
  get key() {
    return sessionStorage.getItem(KEY_SLOT);
  },
  scopeInWords(tenant) {
    return tenant ?? (this.isAdmin ? "All tenants" : this.me.tenant);
  },
  async open(key) {
    this.me = await request("GET", "v1/me", { key });
    sessionStorage.setItem(KEY_SLOT, key);
  },
  close() {
    this.me = null;
    sessionStorage.removeItem(KEY_SLOT);
  },
};

export class ApiError extends Error {
  // Whether it is of a write that may have been done all the same.
  isInDoubt = false;

  /** `param` is the field at fault. */
  constructor(status, message, param) {
    super(message);
    this.status = status;
    this.param = param;
  }
}

export const get = (path, query) => request("GET", path, { query });
export const post = (path, body = {}, query) => write("POST", path, { body, query });
export const put = (path, body, query) => write("PUT", path, { body, query });
export const patch = (path, body, query) => write("PATCH", path, { body, query });
export const remove = (path, query) => write("DELETE", path, { query });

/** An admin acts as a member of `tenant`, unless that is its own. */
export function actingAs(tenant = session.me.tenant) {
  const headers = tenant === session.me.tenant ? {} : { "x-llmjobs-tenant": tenant };
  return {
    post: (path, body) => write("POST", path, { body, headers }),
    patch: (path, body) => write("PATCH", path, { body, headers }),
    // For what does no harm if it is sent twice. The body may be a FormData.
    send: (path, body) => request("POST", path, { body, headers }),
  };
}

const knownTenants = new Set();
addEventListener("tenantschange", () => knownTenants.clear());

export async function requireTenant(name) {
  if (!name || knownTenants.has(name)) return;
  await get(`v1/tenants/${encodeURIComponent(name)}`);
  knownTenants.add(name);
}

export async function getAll(path) {
  const items = [];
  for (let page = { has_more: true }; page.has_more;) {
    page = await get(path, { limit: 100, after: page.last_id });
    items.push(...page.data);
  }
  return items;
}

export function withoutBlanks(values) {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value != null && value !== ""));
}

// By path, the latest write if it got no clear answer. A repeat has the same idempotency key, and so is done once.
const unanswered = new Map();

async function write(method, path, options) {
  const content = JSON.stringify([method, options]);
  const isRepeat = unanswered.get(path)?.content === content;
  const key = isRepeat ? unanswered.get(path).key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.delete(path);
  try {
    return await request(method, path, { ...options, headers: { ...options.headers, "idempotency-key": key } });
  } catch (error) {
    error.isInDoubt = !options.body?.dry_run && !(error.status >= 400 && error.status < 500);
    if (error.isInDoubt) {
      unanswered.set(path, { content, key });
      error.message += " This may have been done all the same.";
    }
    if (isRepeat && [404, 409].includes(error.status)) error.message += " Your earlier try probably went through.";
    throw error;
  }
}

async function request(method, path, { query = {}, body, key = session.key, headers }) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(withoutBlanks(query));
  const isForm = body instanceof FormData;
  const reply = await fetch(url, {
    method,
    headers: { authorization: `Bearer ${key}`, ...(!isForm && { "content-type": "application/json" }), ...headers },
    body: isForm ? body : body && JSON.stringify(body),
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(noReply);
  // The API redirects only to the bucket, which the page's policy does not let it read.
  if (reply.type === "opaqueredirect") throw new ApiError(302, "This is too large to show here.");
  if (reply.ok) return parseJson(await reply.text().catch(noReply));
  if (reply.status === 401 && session.me) session.onRefused();
  const { message, param } = (await reply.json().catch(() => null))?.error ?? {};
  throw new ApiError(reply.status, message ?? `The gateway answered ${reply.status}. Try again.`, param);
}

function noReply() {
  throw new ApiError(0, "The service could not be reached. Check your connection.");
}
