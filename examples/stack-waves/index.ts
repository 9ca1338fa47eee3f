// One stack for each cluster. An edit of VERSION or of the policy reaches a stack only once those that it follows have
// completed that very change, in whatever order and however often the stacks are updated:
//   pulumi config set --stack staging kubernetes:context staging
//   pulumi config set --stack production kubernetes:context production
//   pulumi config set --stack production --path 'after[0]' organization/stack-waves/staging
// Update every stack on a schedule, with Pulumi Deployments, its Kubernetes operator or a pipeline.
import * as pulumi from "@pulumi/pulumi";
import { KubeArmor, SecurityPolicy } from "pulumi-kubearmor";

const VERSION = "v1.7.4";
const BLOCKED = ["/usr/bin/apt", "/usr/bin/apt-get"];

const config = new pulumi.Config();
const earlier = (config.getObject<string[]>("after") ?? []).map((name) => new pulumi.StackReference(name));
const after = (output: string) => earlier.map((stack) => stack.getOutput(output));

const armor = new KubeArmor("armor", {
  version: VERSION,
  clusterName: pulumi.getStack(),
  agent: { rollout: { ...config.getObject<object>("upgradePace"), after: after("upgradeWave") } },
});

const policy = new SecurityPolicy(
  "no-apt",
  {
    metadata: { namespace: config.get("namespace") ?? "default" },
    spec: { selector: {}, process: { matchPaths: BLOCKED.map((path) => ({ path })) }, action: "Block" },
    rollout: { ...config.getObject<object>("policyPace"), after: after("policyWave") },
  },
  { dependsOn: armor },
);

export const upgradeWave = armor.wave;
export const policyWave = policy.wave;
