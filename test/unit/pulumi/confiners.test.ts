// Which installs and restarts a policy's rollout waits for.
import * as pulumi from "@pulumi/pulumi";
import { beforeEach, expect, test, vi } from "vitest";
import { afterConfinement, declareConfiner } from "../../../components/policies/confiners.ts";

const update = vi.hoisted(() => ({ values: new Map<unknown, unknown>() }));
vi.mock("../../../components/lifecycle/host/internals.ts", () => ({ hasEngine: () => true }));
vi.mock("../../../components/support/per-update.ts", () => ({
  perUpdate: (make) => () => update.values.get(make) ?? update.values.set(make, make()).get(make),
}));
vi.mock("node:timers/promises", () => ({ setTimeout: (_, value) => turns().then(() => value) }));

/** Enough for whatever is not blocked to happen. */
async function turns(): Promise<void> {
  for (let turn = 0; turn < 50; turn++) await new Promise(setImmediate);
}

const connectionTo = (server: string, token = "a") => ({
  kubeconfig: JSON.stringify({
    clusters: [{ name: "a", cluster: { server } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    users: [{ name: "a", user: { token } }],
    "current-context": "a",
  }),
});
const HERE = connectionTo("https://here.invalid");

/** Declares a restart, and gives the function that ends it. */
function restart(args: object = {}, connection = HERE): (state: string) => void {
  const { promise, resolve } = Promise.withResolvers<any>();
  const component = new pulumi.ComponentResource("test:index:Restart", "restart");
  declareConfiner(component, {
    args,
    connection: pulumi.output<any>(connection),
    restart: pulumi.output(promise) as any,
  });
  return (state) => resolve({ state });
}

const never = () => new Promise(() => undefined);

beforeEach(async () => {
  update.values.clear();
  await pulumi.runtime.setMocks({ newResource: ({ name }) => ({ id: name, state: {} }), call: () => ({}) });
});

test.each([
  ["complete", false],
  ["paused", true],
])("it waits for a restart that ends %s, also through another provider", async (state, confinesLater) => {
  const end = restart({}, connectionTo("https://here.invalid", "b"));
  await turns();
  const { promise: isWaiting, resolve: onWait } = Promise.withResolvers<void>();
  const waited = afterConfinement(HERE, onWait);
  await isWaiting;
  expect(await Promise.race([waited, turns().then(() => "waits")])).toBe("waits");
  end(state);
  expect(await waited).toBe(confinesLater);
});

test("and for one that follows the first", async () => {
  const { promise, resolve: unblock } = Promise.withResolvers<void>();
  const [endFirst, endSecond] = [restart(), restart({ after: promise })];
  await turns();
  const waited = new Promise((resolve) => {
    const onWait = () => (
      endFirst("complete"),
      unblock(),
      turns()
        .then(turns)
        .then(() => endSecond("complete"))
    );
    resolve(afterConfinement(HERE, onWait));
  });
  expect(await waited).toBe(false);
});

test.each([
  ["an argument that is still to come", () => ({ triggers: [never()] })],
  ["a component", () => ({ triggers: [new pulumi.ComponentResource("test:index:Policy", "p")] })],
  ["a component's URN", () => ({ triggers: [new pulumi.ComponentResource("test:index:Policy", "p").urn] })],
])("one with %s may depend on the policy, so its pods are tried as they are", async (_, args) => {
  restart(args());
  await turns();
  expect(await afterConfinement(HERE, () => undefined)).toBe(true);
});

test("one on another cluster does not count", async () => {
  restart({}, connectionTo("https://there.invalid"));
  await turns();
  expect(await afterConfinement(HERE, () => undefined)).toBe(false);
});
