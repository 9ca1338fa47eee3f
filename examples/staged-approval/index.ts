// Each stage waits for a reviewed change to the stack's configuration:
//   pulumi config set rotation 2027-01 && pulumi up        restarts staging, and pauses
//   pulumi config set approved early && pulumi up          a tenth of the rest, least at risk first
//   pulumi config set approved everything && pulumi up
// For the next rotation, change `rotation` and remove `approved` together.
import * as pulumi from "@pulumi/pulumi";
import { StagedRestart } from "pulumi-kubearmor";

const config = new pulumi.Config();

const rotation = new StagedRestart("rotation", {
  // With no `until`, a pod is current once it is newer than the last change of `triggers`.
  triggers: [config.require("rotation")],
  stages: [
    { name: "staging", namespaces: ["staging*"] },
    { name: "early", percent: 10, concurrency: { workloads: 1 } },
    { name: "everything" },
  ],
  through: config.get("approved") ?? "staging",
  soak: config.get("soak"),
});

export const report = rotation.report;
