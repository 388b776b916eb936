// What the admin API sends. /openapi.json describes each field.

type Value = string | number | boolean;
type Conditions = Record<string, Value | Value[]>;

interface Numbers { rate?: string; burst?: Value; limit?: Value }
interface Override extends Numbers { match?: Conditions; until?: string }
interface Rule extends Numbers {
  name: string;
  action?: string;
  mode?: string;
  algorithm?: string;
  match?: Conditions;
  unless?: Conditions | Conditions[];
  key?: Value | Value[];
  overrides?: Override[];
  response?: { message?: string };
  [other: string]: any;
}

interface Fault { line: number; rule?: string; message: string; mend: string }
interface Warning extends Fault { traffic?: boolean }
interface Restart { rule: string; message: string; renamed_to?: string; renamed_from?: string[] }
interface Revision { version: number; saved?: string; author?: string; note?: string; rule?: string }
interface Saved extends Revision { replaced?: Revision }
interface RuleHistory { owner: "store" | "file"; file?: string; problem?: string; versions: Revision[] }

interface KeyName { rule: string; attributes: Record<string, string> }
interface Counter { rule: string; key: Record<string, string>; override?: number; override_id?: string; account?: boolean }
interface KeyState extends Counter {
  limit: number; remaining: number; reset_ms: number; used: number; banned_ms?: number; depends_on?: string[]; message?: string;
  rate?: string; size: number; own_override_until?: string; degraded?: boolean;
  credit?: number; credits?: { id: string; amount: number; left: number; until?: string }[];
}
interface Trial {
  answer: {
    allowed: boolean; code: number; message?: string; reason?: string; rule?: string; degraded?: boolean; delay_ms?: number;
    response?: { status: number; message: string };
    limits: { rule: string; limit: number; remaining: number; would_refuse?: boolean }[];
  };
  matched: (Counter & { action: string; mode: string })[];
}

interface Axis { start: string; step_seconds: number; points: number }
type Outcome = "allowed" | "refused" | "would_refuse";
type Curves = Record<Outcome, number[]>;
interface Traffic { totals: Record<Outcome, number>; live: Curves; history: Curves; waiting: number }
interface RuleTraffic extends Traffic { rule: string; rate?: number }
interface KeyPart { name: string; value: string; masked?: boolean }
interface KeyCount { rule: string; key: KeyPart[]; requests: number; refused: number }
interface Instance {
  id: string; host: string; version: string; rule_version: number; started: string; self?: boolean; region?: string;
  breaker: "closed" | "open";
  store_latency?: { p50_ms: number; p99_ms: number };
}
interface Stats {
  at: string; partial?: string; regions?: string[]; region?: string; store: string;
  live: Axis; history: Axis; all: Traffic; rules: RuleTraffic[];
  keys_since: string; hot_keys: KeyCount[]; refused_keys: KeyCount[];
  instances: Instance[];
}
interface Refusal { time: string; rule: string; reason: string; key: KeyPart[]; address: string; count?: number }

interface Region { name: string; state: "up" | "down" | "recovering" | "joining" | "unlisted" | "retired"; own: boolean; cause?: string; round_trip_ms: number; lag_ms: number }

interface BlockPage { blocks: { ip: string; until?: string; rule?: string }[]; total: number; next?: string }
interface OverridePage { overrides: (Override & { id: string; rule: string; until: string; in_rules?: boolean; problem?: string })[]; total: number; next?: string }
interface AuditEntry { id: string; time: string; author: string; claimed?: string; what: string; note?: string; version?: number; unsure?: boolean; region?: string }

interface Terms { attributes?: Record<string, string>; limits?: Record<string, Numbers>; blocked?: boolean }
interface Account extends Terms { attribute: string; value: string; problems?: string[]; unreadable?: boolean }
/** Where an account stands under the rules. */
interface Standing { rules?: KeyState[]; out_of_reach?: string[] }
interface UsageRule { rule: string; key: string[]; rate: string; unit?: string; timezone?: string }
interface UsageRow {
  id: string; rule: string; key: Record<string, string>; scope?: string; from: string; to: string; open: boolean;
  used: number; limit: number; credit_used: number; overage: number; unit?: string; percent?: number;
}
/** The answers of GET accounts and GET usage/rules. */
interface Billing {
  attributes: { name: string; secret?: boolean }[];
  rules: { name: string; algorithm: string; key?: string[]; unit?: string; limit: string }[];
  lost?: boolean;
  usage: UsageRule[];
}

interface Me { name: string; via: string; roles: string[]; may: string[] }
interface Provider { client_id: string; scope: string; authorization_endpoint: string; token_endpoint: string }

// The dashboard's own.

/** A key with the name that its holder claims, or an access token with what renews it. */
interface Pass { secret: string; claimed?: string; provider?: Provider; refresh?: string; renewAt?: number }
/** A sign-in that the provider has yet to answer. */
interface Attempt { provider: Provider; state: string; verifier: string; url: string; page: string }
/** What Weir sent, together with its version. */
interface Tagged<T> { readonly data: T; readonly tag: string }
type Edition = Tagged<{ rules: Rule[]; accounts?: Value | Value[] }>;
interface CallOptions {
  body?: object | string; query?: Record<string, string>; headers?: Record<string, string>; timeout?: number;
  /** The change is made only if this is still the latest. */ over?: Tagged<unknown>;
}
/** A change gives what to say of it, as a but if it did less than it seems to. A read gives nothing. */
type Result = string | { but: string } | void;
type Work = () => Promise<Result>;
type Submit = (pressed: HTMLElement | null) => Promise<Result>;

/** What a form opens with after a conflict, and what it says of that. */
interface Draft<T> { values: T; notice: HTMLElement }

type Child = Node | string | number | false | null | undefined | Child[];
/** A page. update is called after each poll. */
interface View { element: HTMLElement; update?(): void; leave?(): void }
/** A piece of a page, which the page updates. */
interface Part { element: HTMLElement; update(): void }
/** A field of the rule form. */
interface RuleField {
  /** Such as rate, or queue.max_wait. */ path: string;
  label: string; example?: string; options?: string[]; labels?: string[]; kind?: "list" | "flag";
  /** The algorithms and actions that take it; else all do. */ only?: string[];
  /** The modes that do not. */ notIn?: string[];
  /** It is offered only with several regions. */ regional?: boolean;
  /** Without it, its parent is removed. */ leads?: boolean;
  /** The path of a field that it means nothing without. */ needs?: string;
}
