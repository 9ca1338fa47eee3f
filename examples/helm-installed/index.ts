// Helm keeps KubeArmor, and this stack only restarts what is not confined yet. Use KubeArmor 1.5.3 or later and leave
// `annotateExisting` off, or its controller restarts pods too. Set `webhook` if your release names it otherwise.
import * as pulumi from "@pulumi/pulumi";
import { StagedRestart } from "pulumi-kubearmor";

const config = new pulumi.Config();
const webhook = config.get("webhook") ?? "kubearmor-controller-mutating-webhook-configuration";

const confine = new StagedRestart("confine", {
  until: { confined: true },
  // A workload that fails once confined is exempted on this webhook, and gets clean pods again.
  injector: { kubearmor: { webhook } },
  excludeNamespaces: ["kubearmor"],
  statefulSets: "restart",
  soak: config.get("soak"),
});

export const report = confine.report;
