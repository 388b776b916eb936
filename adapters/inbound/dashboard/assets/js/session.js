// Who is signed in. The key or token lives as long as the tab.

import { renew } from "./provider.js";

const retryAfter = 10_000;

export const session = {
  /** @returns {Pass | null} */
  get pass() { return JSON.parse(sessionStorage.getItem("weir.pass") ?? "null"); },
  set pass(pass) { sessionStorage.setItem("weir.pass", JSON.stringify(pass)); },
  /** @type {Me | undefined} */
  me: undefined,
  /** Weir has refused the pass, and it could not be renewed. */
  lapsed: false,
  /** Whether leaving the page would lose a draft of the rules. */
  hasDraft: false,
};

/** @param {"view" | "operate" | "administer" | "view_billing" | "bill"} permission */
export const may = (permission) => session.me?.may.includes(permission) ?? false;

/** @type {Promise<boolean> | undefined} */
let renewing;

/** Swaps a token for a new one. Calls share one renewal, since a refresh token may be good only once. @param {Pass} old */
export function renewPass(old) {
  const { provider, refresh } = old;
  if (session.pass?.secret !== old.secret) return true;
  if (!provider || !refresh) return false;
  return (renewing ??= renew(provider, refresh).catch(() => null).then((fresh) => {
    renewing = undefined;
    if (session.pass?.secret === old.secret) session.pass = fresh ?? { ...old, renewAt: Date.now() + retryAfter };
    return fresh != null;
  }));
}

export function signOut() {
  if (session.pass?.provider) localStorage.setItem("weir.signed-out", "yes"); // or the provider would let the same person straight back in
  Object.assign(session, { pass: null, hasDraft: false });
  location.reload();
}
