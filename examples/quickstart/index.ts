// Installs KubeArmor into the cluster of your current kubeconfig. No pod is restarted until you ask:
//
//   pulumi config set --path restart.statefulSets restart
//   pulumi preview --policy-pack policy-packs/enforce
//
// Nothing is blocked until you ask either. That is tried first, and then enforced in stages:
//
//   pulumi config set --path baseline.action Block
import * as pulumi from "@pulumi/pulumi";
import { HardeningBaseline, type HardeningBaselineArgs, KubeArmor } from "pulumi-kubearmor";

const config = new pulumi.Config();

const armor = new KubeArmor("armor", {
  excludeNamespaces: config.getObject("excludeNamespaces"),
  restart: config.getObject("restart"),
});

const baseline = config.getObject<HardeningBaselineArgs>("baseline");
if (baseline) new HardeningBaseline("baseline", baseline, { dependsOn: armor });

// Pulumi prints every export, and the whole report lists every workload. `pulumi-kubearmor status` shows those.
export const summary = armor.report.apply(({ state, reason, counts }) => ({ state, reason, ...counts }));
