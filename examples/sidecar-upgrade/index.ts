// A new control plane injects a new sidecar, but only into pods created afterwards. Upgrade Istio, then:
//   pulumi config set proxyVersion 1.27.1 && pulumi up
import * as pulumi from "@pulumi/pulumi";
import { StagedRestart } from "pulumi-kubearmor";

const config = new pulumi.Config();

// If this stack also installs Istio, pass `{ dependsOn: istiod }` as the third argument.
const mesh = new StagedRestart("mesh", {
  where: { container: "istio-proxy" },
  until: { container: "istio-proxy", image: `*:${config.require("proxyVersion")}` },
  excludeNamespaces: ["istio-system"],
  soak: config.get("soak") ?? "1m",
  // There is no `injector`: a pod that was opted out on rollback would lose its mutual TLS.
});

export const report = mesh.report;
