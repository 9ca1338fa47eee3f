// Production waits until staging is complete, however often a pipeline retries in between:
//   pulumi config set stagingKubeconfig FILE && pulumi config set productionKubeconfig FILE
//   pulumi config set rotation 2027-01 && pulumi up
import * as pulumi from "@pulumi/pulumi";
import { StagedRestart } from "pulumi-kubearmor";

const config = new pulumi.Config();
const rotation = { triggers: [config.require("rotation")], soak: config.get("soak") };

const staging = new StagedRestart("staging", { ...rotation, kubeconfig: config.require("stagingKubeconfig") });

const production = new StagedRestart("production", {
  ...rotation,
  kubeconfig: config.require("productionKubeconfig"),
  after: [staging.wave],
});

export const states = { staging: staging.wave.state, production: production.wave.state };
