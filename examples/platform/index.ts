// Two clusters in one stack. Give each its kubeconfig:
//
//   pulumi config set --secret productionKubeconfig < production.yaml
//   pulumi config set --secret edgeKubeconfig < edge.yaml
//
// Either could as well be the output of a cluster that this stack creates.
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { Agent, Controller, KubeArmor, SecurityPolicy, Webhook } from "pulumi-kubearmor";

const config = new pulumi.Config();
const providerFor = (name: string) => new k8s.Provider(name, { kubeconfig: config.requireSecret(`${name}Kubeconfig`) });

// It is tried on the pods that are confined, and then enforced in stages.
function blockPackageManagers(name: string, opts: pulumi.ComponentResourceOptions): void {
  new SecurityPolicy(
    name,
    {
      kind: "KubeArmorClusterPolicy",
      metadata: { name: "no-package-managers" },
      spec: {
        selector: { matchExpressions: [{ key: "namespace", operator: "NotIn", values: ["kube-system"] }] },
        process: { matchPaths: ["/usr/bin/apt", "/usr/bin/apt-get", "/sbin/apk"].map((path) => ({ path })) },
        action: "Block",
      },
      rollout: { trial: config.get("trial") ?? "10m", bake: config.get("bake") ?? "2m" },
    },
    opts,
  );
}

// Production: the whole install, and a restart that stops before stateful workloads until `through` is raised.
const production = providerFor("production");
const armor = new KubeArmor(
  "production",
  {
    clusterName: "production",
    registry: config.get("registry"),
    images: { node: config.get("nodeImage") },
    relay: { enabled: true },
    agent: { resources: { requests: { cpu: "100m", memory: "256Mi" } } },
    nodePools: [{ name: "bottlerocket", nodeSelector: { "node-pool": "bottlerocket" }, environment: "bottlerocket" }],
    injection: { exempt: ["monitoring/DaemonSet/node-exporter"] },
    restart: {
      statefulSets: "restart",
      through: config.get("through") ?? "stateless",
      soak: config.get("soak") ?? "2m",
    },
  },
  { provider: production },
);
blockPackageManagers("production", { provider: production, dependsOn: armor.crds });

// The edge: the parts one by one, in a namespace of the platform's own. Namespaces opt in, and nothing is restarted.
const edge = { provider: providerFor("edge") };
const namespace = new k8s.core.v1.Namespace(
  "edge-security",
  { metadata: { name: "security", labels: { "pod-security.kubernetes.io/enforce": "privileged" } } },
  edge,
);
const agent = new Agent(
  "edge",
  { namespace: namespace.metadata.name, createNamespace: false, clusterName: "edge" },
  edge,
);
const controller = new Controller("edge", { agent, replicas: 1 }, edge);
new Webhook("edge", { controller, injection: { namespaceSelector: { matchLabels: { confined: "true" } } } }, edge);
blockPackageManagers("edge", { ...edge, dependsOn: agent.crds });

export const report = armor.report;
export const enforcers = { production: armor.enforcers, edge: agent.enforcers };
