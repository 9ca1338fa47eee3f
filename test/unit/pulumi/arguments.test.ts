import * as pulumi from "@pulumi/pulumi";
import { describe, expect, test } from "vitest";
import { Agent, KubeArmor, type KubeArmorArgs } from "../../../components/index.ts";
import { construct } from "../../../components/plugin/construct.ts";
import { COMPONENTS } from "../../../components/plugin/components.ts";
import { Arguments } from "../../../components/support/arguments.ts";
import { revealed, underMocks, unknownOutput } from "./mocked.ts";

const later = pulumi.output("later");

function refusal(make: () => unknown): pulumi.InputPropertiesError {
  try {
    make();
  } catch (error) {
    return error as pulumi.InputPropertiesError;
  }
  throw new Error("It was accepted.");
}

const refusalOf = (name: string, args: unknown) => refusal(() => new COMPONENTS[name]!.type("it", args as never, {}));
const fieldsAt = (name: string, args: unknown) => refusalOf(name, args).errors.map(({ propertyPath }) => propertyPath);

describe("a wrong argument", () => {
  test.each(Object.keys(COMPONENTS))("of %s is an InputPropertiesError, whose message names it too", (name) => {
    const error = refusalOf(name, { colour: "red" });
    expect(error).toBeInstanceOf(pulumi.InputPropertiesError);
    expect(error.errors).toContainEqual({ propertyPath: "colour", reason: expect.stringContaining("no such field") });
    expect(error.message).toMatch(new RegExp(`^${name} "it" is not valid:\n[^]*  colour: no such field`));
  });

  test("is printed by Pulumi as its message alone, with no stack to spin on", () => {
    const error = refusalOf("KubeArmor", { registry: 1 });
    expect([pulumi.RunError.isInstance(error), error.stack]).toEqual([true, ""]);
  });

  test("is listed once through the plugin, where Pulumi prints the list", () => {
    expect(refusal(() => construct("it", "kubearmor:index:Agent", { logPort: 0 }, {}))).toMatchObject({
      message: 'Agent "it" is not valid',
      errors: [{ propertyPath: "logPort" }],
    });
  });

  test("is found at once beside an Output, with all the others", () => {
    const args = { registry: later, agent: { priorityClassName: later, logport: 1 }, excludeNamespaces: [later, "*"] };
    expect(fieldsAt("KubeArmor", args).sort()).toEqual(["agent.logport", "excludeNamespaces[1]"]);
  });
});

describe("a wrong Output", () => {
  /** Pulumi leaves a failed Output's promises unhandled, which is how it comes to fail a program. */
  async function failuresOf(args: object): Promise<any[]> {
    const failures = new Set();
    const others = process.listeners("unhandledRejection");
    process.removeAllListeners("unhandledRejection").on("unhandledRejection", (error) => failures.add(error));
    try {
      const { values } = new Arguments("KubeArmor", "it", args);
      await pulumi.isSecret(pulumi.output(values)).catch(() => undefined);
      await new Promise(setImmediate);
      return [...failures];
    } finally {
      process.removeAllListeners("unhandledRejection");
      for (const listener of others) process.on("unhandledRejection", listener);
    }
  }

  test("fails once, under the path that the user wrote, though a value beside it is unknown", async () => {
    const args = { clusterName: unknownOutput(), controller: { replicas: pulumi.secret(0) }, namespace: later };
    expect(await failuresOf(args)).toMatchObject([{ errors: [{ propertyPath: "controller.replicas" }] }]);
  });

  test("is checked against the other Outputs, and no secret is quoted", async () => {
    const restart = { stages: [{ name: pulumi.secret("project-x") }], through: Promise.resolve("last") };
    const [error] = await failuresOf({ restart });
    expect(error.message).toBe('KubeArmor "it" is not valid:\n  restart.through: expected one of [secret]');
    expect(error.errors).toEqual([{ propertyPath: "restart.through", reason: "expected one of [secret]" }]);
  });
});

test.each([
  ["KubeArmor", { relay: later }, "relay.enabled"],
  ["KubeArmor", { relay: { enabled: pulumi.secret(true) } }, "relay.enabled"],
  ["KubeArmor", { restart: pulumi.output({}) }, "restart"],
  ["Agent", { manageCrds: Promise.resolve(true) }, "manageCrds"],
  ["KubeArmor", { certificate: { certManager: true, issuerRef: later } }, "certificate.issuerRef"],
  ["SecurityPolicy", { spec: {}, rollout: later }, "rollout"],
  ["SecurityPolicy", { spec: {}, kind: later }, "kind"],
  ["PolicySet", { files: ["a.yaml"], namespaces: ["shop", later] }, "namespaces[1]"],
  ["HardeningBaseline", { policies: later }, "policies"],
  ["HardeningBaseline", { policies: ["accounts", later] }, "policies[1]"],
])("%s refuses an Output for what decides which resources exist (%#)", (name, args, propertyPath) => {
  const reason = expect.stringContaining("must be a plain value");
  expect(refusalOf(name, args).errors).toEqual([{ propertyPath, reason }]);
});

test("the arguments as a whole cannot be an Output", () => {
  expect(refusalOf("StagedRestart", pulumi.secret({ triggers: [1] })).message).toContain("give a plain object");
});

test("an install makes nothing until the Outputs of its later parts are checked, but waits for no trigger", async () => {
  const [replicas, trigger] = [Promise.withResolvers(), Promise.withResolvers()];
  const args = { controller: { replicas: replicas.promise }, restart: { triggers: [trigger.promise] } };
  const made: string[] = [];
  const newResource = ({ type, name, inputs, custom }: pulumi.runtime.MockResourceArgs) => {
    if (custom) made.push(type);
    return { id: name, state: inputs };
  };
  await pulumi.runtime.setMocks({ newResource, call: () => ({}) });
  const armor = new KubeArmor("it", args as KubeArmorArgs);
  // One that waits for nothing is the measure of how far this one could have come.
  await pulumi.isSecret(new Agent("other").ref);
  expect(made.filter((type) => type.endsWith(":Installation"))).toHaveLength(1);

  replicas.resolve(3);
  await pulumi.isSecret(armor.enforcers);
  expect(made.filter((type) => type.endsWith(":Installation"))).toHaveLength(2);
  trigger.resolve(1);
  await pulumi.runtime.disconnect();
});

test("a trigger may be anything that Pulumi can send", async () => {
  const triggers = [undefined, { a: undefined }, new pulumi.asset.StringAsset("text"), pulumi.secret(undefined)];
  const { resources } = await underMocks("StagedRestart", () => ({ triggers }));
  const { policy } = resources.get("pulumi-nodejs:dynamic/kubearmor:Restart it");
  expect(policy.triggers).toEqual([null, {}, expect.objectContaining({ text: "text" }), null]);
});

test("a recordNamespace that resolves to nothing is the install's own", async () => {
  const { resources } = await underMocks("KubeArmor", () => ({
    restart: { recordNamespace: pulumi.output(undefined) },
  }));
  expect(revealed(resources.get("pulumi-nodejs:dynamic/kubearmor:Restart it")).policy.recordNamespace).toBe(
    "kubearmor",
  );
});
