// Gives every pod of some namespaces a sidecar, the running ones included:
//   pulumi config set --path 'namespaces[0]' shop && pulumi up
import { readFileSync } from "node:fs";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { InjectionWebhook, StagedRestart } from "pulumi-kubearmor";

const config = new pulumi.Config();
const namespaces = config.requireObject<string[]>("namespaces");
const carries = { container: "sidecar", image: config.get("image") ?? "registry.k8s.io/pause:3.10" };

const namespace = new k8s.core.v1.Namespace("injector", { metadata: { name: "injector" } }).metadata.name;
const metadata = { namespace, name: "injector" };
const labels = { app: "injector" };

// It issues the certificate that the injector's pods wait for, so it must not depend on them.
const webhook = new InjectionWebhook("sidecar", {
  service: metadata,
  path: "/inject",
  carries,
  injection: { namespaces },
});

const code = new k8s.core.v1.ConfigMap("injector", {
  metadata: { namespace },
  data: { "injector.mts": readFileSync(new URL("injector.ts", import.meta.url), "utf8") },
});
const server = {
  name: "injector",
  image: "docker.io/library/node:24.24.0-slim",
  command: ["node", "/code/injector.mts"],
  env: [
    { name: "TLS_DIR", value: "/tls" },
    { name: "SIDECAR_IMAGE", value: carries.image },
  ],
  readinessProbe: { tcpSocket: { port: 8443 } },
  securityContext: { runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false },
  volumeMounts: [
    { name: "code", mountPath: "/code" },
    { name: "tls", mountPath: "/tls" },
  ],
};
const volumes = [
  { name: "code", configMap: { name: code.metadata.name } },
  { name: "tls", secret: { secretName: webhook.secretName } },
];
const injector = new k8s.apps.v1.Deployment("injector", {
  metadata,
  spec: {
    replicas: 2,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels, annotations: { certificate: webhook.certificateRevision } },
      spec: { automountServiceAccountToken: false, containers: [server], volumes },
    },
  },
});
new k8s.core.v1.Service("injector", {
  metadata: { ...metadata, annotations: { "pulumi.com/skipAwait": "true" } },
  spec: { selector: labels, ports: [{ port: 443, targetPort: 8443 }] },
});

const rollout = new StagedRestart(
  "sidecar",
  {
    namespaces,
    until: carries,
    // A workload that the sidecar breaks is exempted from the webhook, and comes back without it.
    injector: { webhook: webhook.configurationName },
    soak: config.get("soak") ?? "1m",
  },
  // On an upgrade, no replica of the old injector may be left.
  { dependsOn: injector },
);

export const report = rollout.report;
