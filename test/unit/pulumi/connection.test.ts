import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { connectionOf } from "../../../components/support/connection.ts";

let count = 0;

function connection(settings, args = {}) {
  const provider = settings && new k8s.Provider(`cluster-${count}`, settings);
  return connectionOf(new pulumi.ComponentResource("test:index:Part", `part-${count++}`, {}, { provider }), args);
}

const valueOf = (output) => output.promise();

describe.each([
  ["an update", false],
  ["a preview", true],
])("in %s", (_, preview) => {
  beforeEach(async () => {
    vi.stubEnv("KUBECONFIG", undefined);
    const mocks = { newResource: ({ name, inputs }) => ({ id: name, state: inputs }), call: () => ({}) };
    await pulumi.runtime.setMocks(mocks, "shop", "dev", preview);
    pulumi.runtime.setAllConfig({ "kubernetes:kubeconfig": "default.yaml", "kubernetes:context": "default" });
  });

  const provider = { kubeconfig: "a.yaml", context: "a", cluster: "a-eu" };

  test.each([
    ["the provider's settings", provider, {}, provider],
    ["only those that the provider has", { kubeconfig: "a.yaml" }, {}, { kubeconfig: "a.yaml" }],
    ["the default provider's", undefined, {}, { kubeconfig: "default.yaml", context: "default" }],
    ["another kubeconfig, without the provider's context", provider, { kubeconfig: "b" }, { kubeconfig: "b" }],
    [
      "another context, without the provider's cluster",
      provider,
      { context: "b" },
      { kubeconfig: "a.yaml", context: "b" },
    ],
    ["no cluster, for a provider that renders", { renderYamlToDirectory: "out" }, {}, "render-only"],
  ])("the connection is %s", async (_, settings, args, expected) => {
    const found = connection(settings, args);
    expect(await valueOf(found)).toEqual(expected);
    expect(await pulumi.isSecret(found)).toBe(true);
  });

  test.runIf(preview)("a kubeconfig that is not known yet never falls back to the ambient one", async () => {
    expect(await (connection({ kubeconfig: pulumi.output(pulumi.unknown) }) as any).isKnown).toBe(false);
  });
});
