// Calls the admin API. The key or token travels only in a header, so no other site can
// make the browser send it.

import { renewPass, session } from "./session.js";

/** These parameters travel in a header, which no proxy logs unasked. */
const mayBeSecret = ["text", "value"];
/** These routes change nothing, though they take a POST. */
const onlyRead = ["key", "try", "validate"];

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} message @param {any} [body] the answer's */
  constructor(status, message, body = {}) {
    super(message);
    this.status = status;
    this.body = body;
    /** @type {Fault[]} */
    this.faults = body.faults ?? [];
  }
}

/** @param {unknown} error */
export function asApiError(error) {
  return error instanceof ApiError ? error : new ApiError(0, error instanceof Error ? error.message : String(error));
}

/**
 * Calls as whoever is signed in, and renews a token that is about to end or is refused.
 * @param {string} method @param {string} path below /v1/admin/ @param {CallOptions} [options]
 */
export async function call(method, path, options) {
  if (session.pass?.renewAt && Date.now() > session.pass.renewAt) await renewPass(session.pass);
  for (let renewed = false; session.pass && !session.lapsed; renewed = true) {
    const { pass } = session;
    try {
      return await send(pass, method, path, options);
    } catch (error) {
      if (asApiError(error).status !== 401) throw error;
      if (renewed || !(await renewPass(pass))) session.lapsed = true;
    }
  }
  throw new ApiError(401, "Your sign-in has ended. Sign in again, and then repeat this.");
}

/**
 * @param {Pass | null} pass @param {string} method @param {string} path @param {CallOptions} [options]
 * @returns {Promise<Tagged<any>>} data is parsed if it is JSON
 */
export async function send(pass, method, path, { body, query, headers, over, timeout = 30_000 } = {}) {
  const url = new URL(`../v1/admin/${path}`, location.href);
  url.search = String(new URLSearchParams({ ...query, ...(method !== "GET" && pass?.claimed && { author: pass.claimed }) }));
  const unlogged = new URLSearchParams([...url.searchParams].filter(([name]) => mayBeSecret.includes(name)));
  for (const name of mayBeSecret) url.searchParams.delete(name);
  let response, text;
  try {
    response = await fetch(url, {
      method,
      headers: {
        ...headers, ...(over && { "If-Match": over.tag }),
        ...(unlogged.size > 0 && { "X-Weir-Query": String(unlogged) }), ...(pass && { "X-Weir-Key": pass.secret }),
      },
      body: typeof body === "object" ? JSON.stringify(body) : body,
      signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, method === "GET" || onlyRead.includes(path) ? "Weir did not answer." : "Weir did not answer, so this may or may not have been done.");
  }
  const data = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
  if (!response.ok) throw new ApiError(response.status, data.message ?? `The answer was HTTP ${response.status}.`, data);
  return { data, tag: response.headers.get("ETag")?.replace("W/", "") ?? "" }; // a gateway weakens those that it compresses
}

/** @param {string} name */
export const rulePath = (name) => `rules/${encodeURIComponent(name)}`;
