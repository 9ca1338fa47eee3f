// The policies in a folder, for two namespaces. The pods that the restart confines are tried before anything is blocked.
import { KubeArmor, PolicySet } from "pulumi-kubearmor";

const namespaces = ["staging", "shop"];

const armor = new KubeArmor("armor", { restart: { namespaces } });

export const { names, wave } = new PolicySet(
  "web",
  // Each update spends at most 20 minutes on the trial, and the next one goes on.
  { files: ["policies"], namespaces, rollout: { trial: "2h", maxDuration: "20m" } },
  { dependsOn: armor.crds },
);
