import { writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { startScene } from "../../e2e/policies/scene.ts";
import { createStack } from "../../support/pulumi.ts";
import { lacksSharedManifests } from "../../support/shared.ts";
import { deployLargeFleet, REPLICAS, SOURCE } from "../large-fleet.ts";
import { timed, timeInTurns } from "../measure.ts";
import { atMost, count, inPairs, time, type Row } from "../result.ts";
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
    const [ours, peer] = await timeInTurns(quick ? 1 : 6, [
      () => timed(set.preview, new RegExp(`restricts ${policies.length} workloads anew. A trial`)),
      () => timed(plain.preview, new RegExp(`${policies.length + 1} to create`)),
    ]);
    const what = `A set of ${policies.length} policies over ${count(workloads * REPLICAS)} pods`;
    yield inPairs(1.5, `${what}: preview`, ours!, peer!, "plain custom resources");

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
