import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BUILT_INS } from "../../../sdk/rules/admission/builtin.ts";
import { ConditionError } from "../../../sdk/rules/admission/conditions.ts";
import { reach } from "../../../sdk/rules/admission/match.ts";
import { webhooksOf } from "../../../sdk/rules/admission/webhook.ts";
import { Inventory } from "../../../sdk/rules/inventory.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { Unknown } from "../../../sdk/rules/truth.ts";
import { backendOf } from "../../../sdk/rules/webhooks/backend.ts";
import { recoveryProbes, repairProbes } from "../../../sdk/rules/webhooks/critical-requests.ts";
import { type Sandbox, startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { statefulSet } from "../../support/workloads.ts";
import { conditions, mutating, validating } from "../../unit/rules/objects.ts";
import { type Backend, startBackend } from "./backend.ts";
import { closedWebhook, openWebhook } from "./random-webhooks.ts";
import { createTargets, REAL_REQUESTS } from "./real-requests.ts";

const SEED = Number(process.env.SEED ?? 1);
const ROUNDS = FULL ? 60 : 6;
const WEBHOOKS_PER_ROUND = 20;
const IN_ERROR = { name: "c0", expression: "object.metadata.labels['team'] == 'red'" };

let sandbox: Sandbox;
let backend: Backend;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
  backend = await startBackend(sandbox);
  await createTargets(sandbox);
});
afterAll(() => (backend?.stop(), sandbox?.stop()));

test("the matcher agrees with the API server on random webhooks and real requests", async () => {
  const { api, username } = await sandbox.user("prober");
  const review = await api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {});
  const user = { name: username, groups: review.status.userInfo.groups };
  const tally = { called: 0, skipped: 0, refused: 0, unknown: 0 };
  const disagreements: object[] = [];
  const called = new Set<number>();
  // From 1.37 the server keeps reviews from webhooks. The matcher still counts them, for the sake of older ones.
  const exemptsReviews = Number(sandbox.version.split(".")[1]) >= 37;

  for (let round = 0; round < ROUNDS; round++) {
    const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
      fc.sample(arbitrary, { seed: SEED * 1000 + round, numRuns, unbiased: true });
    const entries = [
      ...(await sample(openWebhook, WEBHOOKS_PER_ROUND)),
      ...(round % 3 === 2 ? await sample(closedWebhook, 1) : []),
      // Whatever the seed draws, one condition is in error for most requests.
      ...(round === 1
        ? (await sample(closedWebhook, 1)).map((closed) => ({ ...closed, matchConditions: [IN_ERROR] }))
        : []),
    ];
    const served = entries.map((entry, index) => ({
      ...entry,
      clientConfig: backend.serve((_, { userInfo }) => userInfo.username === username && called.add(index)),
    }));
    // As JSON, which drops what is undefined.
    const configuration = JSON.parse(JSON.stringify((round % 2 ? mutating : validating)("random", ...served)));
    const webhooks = subjectsOf(configuration).flatMap(webhooksOf);
    await backend.register(configuration);

    for (const { method, path, body, described } of REAL_REQUESTS) {
      called.clear();
      const headers = method === "PATCH" ? { "content-type": "application/merge-patch+json" } : {};
      const answer = await api.request(method, path, body, headers);
      const refused = /expression .* resulted in error/s.test(answer.body.message ?? "");
      // Anything else that stops a request would stop it short of the validating webhooks.
      if (!refused && described.operation !== "CONNECT")
        expect(answer.code, JSON.stringify(answer.body)).toBeLessThan(300);
      if (exemptsReviews && described.resource === "tokenreviews") {
        expect({ refused, called: [...called] }).toEqual({ refused: false, called: [] });
        continue;
      }

      for (const [index, webhook] of webhooks.entries()) {
        // A refusal hides what the others would have done.
        if (refused && webhook.failsClosed !== true) continue;
        const outcome = reach(webhook, { ...described, user });
        const said =
          outcome instanceof Unknown
            ? "unknown"
            : outcome instanceof ConditionError
              ? "refused"
              : outcome
                ? "called"
                : "skipped";
        const actual = refused ? "refused" : called.has(index) ? "called" : "skipped";
        tally[said]++;
        if (said !== "unknown" && said !== actual) {
          disagreements.push({
            round,
            request: `${method} ${path}`,
            said,
            actual,
            webhook: JSON.stringify(entries[index]),
          });
        }
      }
    }
    await backend.unregister(configuration);
  }

  console.log(`Seed ${SEED}: ${JSON.stringify(tally)}, ${disagreements.length} disagreements`);
  expect(disagreements.slice(0, 8)).toEqual([]);
  expect(tally.called + tally.skipped).toBeGreaterThan(2000);
  expect(tally.called).toBeGreaterThan(300);
  expect(tally.refused).toBeGreaterThan(0);
  expect(tally.unknown).toBeLessThan(tally.called / 2);
}, 900_000);

test("the table of built-in resources, and each critical request, agree with discovery", async () => {
  const discovered = async (group: string) =>
    (await sandbox.api.find(group ? `/apis/${group}/v1` : "/api/v1"))?.resources ?? [];
  const absent: string[] = [];
  for (const { group, resource, kind, namespaced } of BUILT_INS) {
    const found = (await discovered(group)).find(({ name }: any) => name === resource);
    if (found) expect(found).toMatchObject({ kind, namespaced });
    else absent.push(resource);
  }
  // Older servers lack the newest kinds.
  if (Number(sandbox.version.split(".")[1]) >= 34) expect(absent).toEqual([]);

  const context = { inventory: new Inventory([]), settings: {} };
  for (const { request } of [
    ...recoveryProbes(context, { objectSelector: [], conditions: [] }),
    ...repairProbes(context),
  ]) {
    const target = [request.resource, request.subresource].filter(Boolean).join("/");
    expect(
      (await discovered(request.group)).find(({ name }: any) => name === target),
      target,
    ).toMatchObject({
      kind: request.kind!.kind,
      verbs: expect.arrayContaining([request.operation.toLowerCase()]),
    });
  }
});

test("each controller to which a critical request is ascribed is one that Kubernetes' own roles allow it", async () => {
  const context = {
    inventory: new Inventory(subjectsOf(statefulSet("store", { metadata: { namespace: "kube-system" } }))),
    settings: {},
  };
  const [webhook] = subjectsOf(validating("any", { matchConditions: conditions("true") })).flatMap(webhooksOf);
  const probes = [...recoveryProbes(context, webhook!), ...backendOf(webhook!, context.inventory)!.others];
  const allowed = new Map<string, boolean>();
  for (const { request } of probes) {
    const { user, operation, group, resource, subresource, namespace } = request;
    // The roles allow some updates by name or as patches, so a user's creations stand for its other requests.
    if (user!.isPrefix || (operation !== "CREATE" && !subresource)) continue;
    const resourceAttributes = {
      verb: operation.toLowerCase(),
      group,
      resource,
      subresource,
      namespace: namespace?.name,
    };
    const { status } = await sandbox.api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", {
      spec: { user: user!.name, groups: user!.groups, resourceAttributes },
    });
    allowed.set(user!.name, status.allowed && (allowed.get(user!.name) ?? true));
  }
  expect(allowed.size).toBe(7);
  expect([...allowed].filter(([, yes]) => !yes)).toEqual([]);
});
