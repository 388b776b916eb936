// Calls Weir with the least that each route needs. It compiles only if the description asks for no more, and forbids no value.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, paths } from "./weir.js";

const as = (key?: string) => createClient<paths>({ baseUrl: process.env.WEIR_URL, headers: { "X-Weir-Key": key } });
const gateway = as(process.env.WEIR_API_KEY), admin = as(process.env.WEIR_ADMIN_KEY);

async function ok<T>(call: Promise<{ data?: T; error?: unknown }>): Promise<T> {
  const { data, error } = await call;
  assert.ok(data, JSON.stringify(error));
  return data;
}

const attributes = { tenant: "acme" };
const quota = { name: "quota", key: ["tenant"], algorithm: "fixed_window", rate: "10/month", usage: true };
await ok(admin.PUT("/v1/admin/rules", { body: { accounts: ["tenant"], rules: [quota] } }));
await ok(admin.PATCH("/v1/admin/rules/{name}", { params: { path: { name: "quota" } }, body: { rate: "20/month" } }));

const { ticket } = await ok(gateway.POST("/v1/check", { body: { attributes, ticket: true } }));
assert.equal((await ok(gateway.POST("/v1/report", { body: { ticket: ticket!, cost: 5 } }))).settled, true);
assert.equal((await ok(gateway.POST("/v1/check/batch", { body: { checks: [{ attributes }] } }))).results[0].limits[0].used, 6);
assert.equal((await ok(gateway.GET("/v1/check", { params: { query: { attributes } } }))).limits[0].used, 7);
assert.equal((await ok(admin.POST("/v1/admin/try", { body: { attributes } }))).matched[0].rule, "quota");
assert.equal((await ok(admin.GET("/v1/admin/usage", { params: { query: { rule: "quota", attributes } } })) as components["schemas"]["UsagePage"]).usage[0].used, 7);

assert.equal((await ok(admin.POST("/v1/admin/credits", { body: { rule: "quota", attributes, amount: 5e9, id: "a" } }))).credit, 5e9);
assert.equal((await ok(admin.POST("/v1/admin/credits/revoke", { body: { rule: "quota", attributes, id: "a" } }))).revoked, 5e9);

const account = { params: { path: { attribute: "tenant", value: "acme" } } };
await ok(admin.PUT("/v1/admin/accounts/{attribute}/{value}", { ...account, body: { limits: { quota: { rate: "30/month" } } } }));
assert.equal((await ok(admin.GET("/v1/admin/accounts/{attribute}/{value}", account))).rules?.[0].limit, 30);

await ok(admin.POST("/v1/admin/override", { body: { rule: "quota", match: attributes, rate: "40/month", for: "1h" } }));
assert.equal((await ok(admin.POST("/v1/admin/key/reset", { params: { query: { note: "goodwill" } }, body: { rule: "quota", attributes } }))).remaining, 40);

await ok(admin.POST("/v1/admin/block", { body: { ip: "203.0.113.7" } }));
const { error } = await gateway.POST("/v1/check", { body: { attributes: { ip: "203.0.113.7" } } });
assert.equal(error && "reason" in error && error.reason, "blocked");
await ok(admin.GET("/v1/admin/refusals", { params: { query: { attributes } } }));
assert.equal((await admin.PUT("/v1/admin/rules", { body: { rules: [{ name: "no-rate" }] } })).error?.faults?.[0].rule, "no-rate");
assert.equal((await as("a-wrong-key-0123456789").GET("/v1/admin/stats")).error?.code, 401);
