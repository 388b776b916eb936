// The fields of the rule form.

const algorithms = ["token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log", "concurrency"];
const rated = algorithms.slice(0, -1);
const queued = ["token_bucket", "leaky_bucket", "concurrency"];

/** @type {RuleField[][]} */
export const commonRows = [
  [
    { path: "name", label: "Name", example: "product-page" },
    { path: "action", label: "Action", options: ["limit", "block", "exempt"] },
    { path: "mode", label: "Mode", options: ["enforce", "shadow", "meter", "off"] },
  ],
  [
    { path: "key", label: "Count per", example: "user, ip/24", kind: "list", only: algorithms },
    { path: "algorithm", label: "Algorithm", options: algorithms, only: algorithms },
    { path: "on_store_failure", label: "If the store is down", options: ["local", "allow", "deny"], only: algorithms },
  ],
  [
    { path: "rate", label: "Rate", example: "600/min", only: rated },
    { path: "burst", label: "Burst", example: "100", only: ["token_bucket"] },
    { path: "limit", label: "At once", example: "2", only: ["concurrency"] },
    { path: "hold", label: "Longest hold", example: "60s", only: ["concurrency"] },
    { path: "queue.max_wait", label: "Queue for up to", example: "50ms", leads: true, notIn: ["meter"], only: queued },
  ],
  [{ path: "response.message", label: "Message for those refused", example: "Please slow down.", only: [...algorithms, "block"] }],
];

/** @type {RuleField[][]} */
export const rareRows = [
  [
    { path: "start", label: "Windows count from", example: "signed_up", only: ["fixed_window"] },
    { path: "anchor_day", label: "Renew on day", example: "billing_day", only: ["fixed_window"] },
    { path: "timezone", label: "Time zone", example: "Europe/Paris", only: ["fixed_window"] },
  ],
  [
    { path: "usage", label: "Keep usage", kind: "flag", only: ["fixed_window"] },
    { path: "usage.keep", label: "Keep it for", example: "400day", needs: "usage", only: ["fixed_window"] },
    { path: "usage.notify", label: "Notify at", example: "80%, 100%", kind: "list", needs: "usage", only: ["fixed_window"] },
  ],
  [
    { path: "unit", label: "Unit", example: "tokens", only: algorithms },
    { path: "cost", label: "Multiply the cost by", example: "3", only: algorithms },
    { path: "fair", label: "Share fairly among", example: "team", kind: "list", only: ["token_bucket", "concurrency"] },
  ],
  [
    { path: "reserve", label: "Keep for high priority", example: "20%", only: algorithms.filter((name) => name !== "leaky_bucket") },
    { path: "lease", label: "Lease tokens", kind: "flag", only: ["token_bucket"], notIn: ["shadow", "meter"] },
    { path: "fallback_factor", label: "Share in an outage, times", example: "2", only: algorithms },
  ],
  [
    { path: "refund_on", label: "Give back on", example: "429, 5xx", kind: "list", only: rated },
    { path: "charge_on", label: "Charge only on", example: "401, 403", kind: "list", only: rated },
    { path: "reset_on", label: "Reset on", example: "2xx", kind: "list", only: rated },
  ],
  [
    { path: "ban.for", label: "Ban for", example: "1h", leads: true, notIn: ["meter"], only: rated },
    { path: "ban.after", label: "After refusals", example: "5", needs: "ban.for", only: rated },
    { path: "hidden", label: "Hide from callers", kind: "flag", only: [...algorithms, "block"] },
  ],
  [
    { path: "adaptive.min", label: "Adapt down to", example: "100/s", leads: true, notIn: ["meter"], only: rated },
    { path: "adaptive.latency", label: "When slower than", example: "200ms", needs: "adaptive.min", only: rated },
    { path: "adaptive.warm_up", label: "Warm up over", example: "2min", needs: "adaptive.min", only: rated },
    { path: "queue.max_size", label: "Longest queue", example: "1000", needs: "queue.max_wait", only: queued },
  ],
  [
    { path: "descriptor", label: "Envoy descriptor's keys", example: "team, job", kind: "list" },
    { path: "replaces", label: "Replaces the rules", example: "team-limit", kind: "list", needs: "descriptor" },
    { path: "counts_as", label: "Shares the counters of", example: "edge", kind: "list", needs: "descriptor", only: ["fixed_window"] },
    { path: "scope", label: "The limit is", options: ["global", "region"], labels: ["for all regions together", "for each region"], only: algorithms, regional: true },
  ],
];
