// The contract with the real CLI, which needs no cluster. test/unit/pulumi/internals.test.ts has the one with the SDK.
import { expect, test } from "vitest";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";

test("a preview reads a provider's settings, and a lifecycle's message lands on its own resource", async () => {
  const program = `
    import * as k8s from "@pulumi/kubernetes";
    import * as pulumi from "@pulumi/pulumi";
    import { StagedRestart } from "pulumi-kubearmor";
    const restart = (name, settings) =>
      new StagedRestart(name, { triggers: [1] }, { provider: new k8s.Provider(name, settings) });
    restart("rendered", { renderYamlToDirectory: ${JSON.stringify(temporaryDirectory("rendered"))} });
    restart("later", { kubeconfig: pulumi.output(pulumi.unknown).apply(JSON.stringify) });`;
  // The provider refuses to render while it has a kubeconfig.
  const stack = await createStack({ program, env: { KUBECONFIG: undefined, HOME: temporaryDirectory("home") } });
  const { code, stdout, output } = await stack.preview("--json");
  expect(code, output).toBe(0);

  const { diagnostics } = JSON.parse(stdout);
  const saidOf = (name: string) =>
    diagnostics.filter(({ urn }) => urn?.endsWith(`/kubearmor:Restart::${name}`)).map(({ message }) => message);
  expect(saidOf("rendered")).toEqual([expect.stringContaining("only renders YAML")]);
  expect(saidOf("later")).toEqual([expect.stringContaining("the kubeconfig is not known until the update")]);
  expect(output).not.toContain("cannot find Pulumi's engine");
});
