import type * as k8s from "@pulumi/kubernetes";
import { tlsSecrets, type AgentSettings } from "../settings/agent.ts";
import { accountName } from "./access.ts";
import { TLS_DIRECTORY } from "./agent.ts";
import {
  appLabel,
  image,
  metadata,
  NON_ROOT,
  podTemplate,
  readyWithin,
  securityContext,
  SKIP_AWAIT,
} from "./common.ts";

const APP = "kubearmor-relay";
const SERVICE = "kubearmor";
const FEEDS = { alerts: "ENABLE_STDOUT_ALERTS", logs: "ENABLE_STDOUT_LOGS", messages: "ENABLE_STDOUT_MSGS" };

export function relayDeployment(settings: AgentSettings): k8s.apps.v1.DeploymentArgs {
  const { relay, logPort } = settings;
  const tlsSecret = tlsSecrets(settings).relay;
  const printed: string[] = relay.stdout;
  const tlsFlags = ["--tlsEnabled=true", `--tlsCertPath=${TLS_DIRECTORY}`, "--tlsCertProvider=external"];
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { ...metadata(APP, settings.namespace, APP), annotations: readyWithin(settings) },
    spec: {
      replicas: 1,
      selector: { matchLabels: appLabel(APP) },
      template: podTemplate(settings, relay, appLabel(APP), {
        serviceAccountName: accountName("relay"),
        containers: [
          {
            name: "kubearmor-relay-server",
            ...image(settings, "kubearmor-relay-server", relay.version),
            // It listens on the port at which it dials the agents.
            args: [`--gRPCPort=${logPort}`, ...(tlsSecret ? tlsFlags : [])],
            env: Object.entries(FEEDS).map(([feed, name]) => ({ name, value: String(printed.includes(feed)) })),
            ports: [{ name: "logs", containerPort: logPort }],
            readinessProbe: { tcpSocket: { port: logPort } },
            resources: relay.resources,
            securityContext: securityContext(NON_ROOT, relay),
            ...(tlsSecret && { volumeMounts: [{ name: "tls", mountPath: TLS_DIRECTORY, readOnly: true }] }),
          },
        ],
        ...(tlsSecret && { volumes: [{ name: "tls", secret: { secretName: tlsSecret } }] }),
      }),
    },
  };
}

export const relayHosts = (namespace: string): string[] =>
  ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`].map((domain) => SERVICE + domain);

/** Upstream's CLI and integrations look for it by this name and port. */
export function relayService({ namespace, logPort }: AgentSettings): k8s.core.v1.ServiceArgs {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { ...metadata(SERVICE, namespace, APP), annotations: SKIP_AWAIT },
    spec: { selector: appLabel(APP), ports: [{ name: "logs", port: 32767, targetPort: logPort }] },
  };
}
