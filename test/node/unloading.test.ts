// A check that cannot see this fault is worthless, so the fault is let in.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { coverage, verify } from "../../sdk/index.ts";
import type { Stack } from "../support/pulumi.ts";
import { application, lacksAgent, MARKED, profileOf, startNode, type RealNode } from "./harness/index.ts";
import { eventually, IN_SHOP, outcomes, program, succeeds } from "./scenario.ts";

describe.skipIf(lacksAgent)("on AppArmor, with unsafeUnloadProfiles", () => {
  let node: RealNode;
  let stack: Stack;
  let pods: any[];

  beforeAll(async () => {
    node = await startNode("apparmor");
    await node.apply([], "shop");
    stack = await node.stack({ program: program({ agent: { unsafeUnloadProfiles: true } }, [MARKED]) });
    await succeeds(stack.up());
    await node.deploy(
      "shop",
      ["cart", "web"].map((name) => application(name, { ...IN_SHOP, replicas: 1 })),
    );
    pods = await node.pods("shop");
  });
  afterAll(() => node?.stop());

  test("pods that were given a profile lose it, and run the marked binary", async () => {
    expect(pods.map(({ spec }) => spec.containers[0].securityContext.appArmorProfile.type)).toEqual([
      "Localhost",
      "Localhost",
    ]);
    await eventually(() => Promise.all(pods.map(profileOf))).toEqual(["unconfined", "unconfined"]);
    expect(await outcomes(pods, MARKED)).toEqual(["ran", "ran"]);
  });

  test("coverage names each pod", async () => {
    const named = async () =>
      (await coverage({ kubeconfig: node.kubeconfig })).workloads
        .filter(({ reason }) => reason === "lost-profile")
        .flatMap(({ unprotectedPods }) => unprotectedPods.map(({ name }) => name));
    await eventually(named).toEqual(pods.map(({ metadata }) => metadata.name));
  });

  test("verify fails", async () => {
    const proof = await verify({ kubeconfig: node.kubeconfig, timeout: "10m" });
    expect(proof.outcome, JSON.stringify(proof)).toBe("failed");
    expect(JSON.stringify(proof)).toMatch(/lost it/);
  });

  test("the preview of an update without it says that enforcement becomes real", async () => {
    stack.setProgram(program({}, [MARKED]));
    expect(await succeeds(stack.preview())).toContain("makes enforcement real");
  });
});
