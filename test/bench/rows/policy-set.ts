import { writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { startScene } from "../../e2e/policies/scene.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { lacksSharedManifests } from "../../support/shared.ts";
import { deployLargeFleet, REPLICAS, SOURCE } from "../large-fleet.ts";
import { atMost, count, sum, time, type Row } from "../result.ts";
import { policyFor } from "./coverage.ts";

const PLAIN = `import * as k8s from "@pulumi/kubernetes";
  import { readFileSync } from "node:fs";
  import { parseAllDocuments } from "yaml";
  for (const document of parseAllDocuments(readFileSync("policies.yaml", "utf8"))) {
    const policy = document.toJS();
    new k8s.apiextensions.CustomResource(policy.metadata.name, policy);
  }`;

const setOf = (rollout?: object) => `import { PolicySet } from "pulumi-kubearmor";
  new PolicySet("all", ${JSON.stringify({ files: ["policies.yaml"], rollout })});`;

async function timed(command: () => ReturnType<Stack["run"]>, expected: RegExp): Promise<number> {
  const started = Date.now();
  const { code, output } = await command();
  if (code !== 0 || !expected.test(output)) throw new Error(output.slice(-3000));
  return Date.now() - started;
}

export const policySet: Row = async function* ({ quick }) {
  if (lacksSharedManifests) return yield { what: "`PolicySet`", ours: `skipped: ${SOURCE} is absent` };
  const [workloads, trialSeconds] = quick ? [20, 2] : [1000, 60];
  const policies = Array.from({ length: workloads / 2 }, (_, index) => policyFor(index));
  const nodes = Array.from({ length: quick ? 3 : 20 }, (_, at) => ({ name: `node-${at}`, enforcer: "bpf" as const }));
  const { sandbox, stop } = await startScene({ nodes });
  try {
    await deployLargeFleet(sandbox, workloads);
    const stackOf = async (program: string) => {
      const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program, wholeSdk: true });
      writeFileSync(path.join(stack.directory, "policies.yaml"), policies.map((each) => stringify(each)).join("---\n"));
      return stack;
    };
    const [set, plain] = [await stackOf(setOf()), await stackOf(PLAIN)];
    const previews = {
      ours: () => timed(set.preview, new RegExp(`restricts ${policies.length} workloads anew. A trial`)),
      peer: () => timed(plain.preview, new RegExp(`${policies.length + 1} to create`)),
    };
    const times = { ours: [] as number[], peer: [] as number[] };
    // In this order, a steady drift in the machine's speed cancels out.
    for (const side of ["ours", "peer", "peer", "ours"] as const) times[side].push(await previews[side]());
    const what = `A set of ${policies.length} policies over ${count(workloads * REPLICAS)} pods`;
    const [ours, peer] = [sum(times.ours) / 2, sum(times.peer) / 2];
    yield atMost(1.5, `${what}: preview`, { ours, peer, peerName: "plain custom resources", format: time });

    const trial = `${trialSeconds}s`;
    set.setProgram(setOf({ trial, through: "trial" }));
    const tried = await timed(set.up, /The trial is clean/);
    await timed(set.destroy, /deleted/);
    const written = await timed(plain.up, /created/);
    yield atMost(2, `${what}: an update with a trial of ${trial}`, {
      ours: tried,
      peer: written + trialSeconds * 1000,
      peerName: "writing the plain ones, and one trial's length",
      format: time,
    });
  } finally {
    await stop();
  }
};
