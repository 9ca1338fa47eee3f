import type * as k8s from "@pulumi/kubernetes";
import { tlsSecrets, type AgentSettings } from "../settings/agent.ts";
import { accountName } from "./access.ts";
import { python, SHARED_TMP, TLS, variables } from "./agent-scripts.ts";
import {
  type Container,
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
const AUTHORITY = { name: "authority", mountPath: "/var/lib/kubearmor/authority", readOnly: true };

/** On the pod's own loopback, where only the relay's port is taken. */
const proxyPort = ({ logPort }: AgentSettings): number => (logPort === 3128 ? 3129 : 3128);

export function relayDeployment(settings: AgentSettings): k8s.apps.v1.DeploymentArgs {
  const { relay, logPort } = settings;
  const { agent: authority, relay: tlsSecret } = tlsSecrets(settings);
  const printed: string[] = relay.stdout;
  const tlsFlags = ["--tlsEnabled=true", `--tlsCertPath=${TLS.mountPath}`, "--tlsCertProvider=external"];
  const viaProxy = { HTTPS_PROXY: `http://127.0.0.1:${proxyPort(settings)}`, NO_PROXY: "$(KUBERNETES_SERVICE_HOST)" };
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
            env: [
              ...Object.entries(FEEDS).map(([feed, name]) => ({ name, value: String(printed.includes(feed)) })),
              ...(tlsSecret ? variables(viaProxy) : []),
            ],
            ports: [{ name: "logs", containerPort: logPort }],
            readinessProbe: { tcpSocket: { port: logPort } },
            resources: relay.resources,
            securityContext: securityContext(NON_ROOT, relay),
            ...(tlsSecret && { volumeMounts: [TLS] }),
          },
          ...(tlsSecret ? [proxy(settings)] : []),
        ],
        ...(tlsSecret && {
          volumes: [
            { name: TLS.name, secret: { secretName: tlsSecret } },
            { name: AUTHORITY.name, secret: { secretName: authority } },
            { name: SHARED_TMP.name, emptyDir: {} },
          ],
        }),
      }),
    },
  };
}

/** Keeps the relay hearing an agent whose certificate has expired. The script says how. */
function proxy(settings: AgentSettings): Container {
  return {
    name: "proxy",
    ...image(settings, "kubearmor"),
    command: python("relay_proxy.py"),
    env: variables({
      PROXY_PORT: String(proxyPort(settings)),
      LOG_PORT: String(settings.logPort),
      TLS_DIR: TLS.mountPath,
      AUTHORITY_KEY: `${AUTHORITY.mountPath}/tls.key`,
    }),
    resources: { requests: { cpu: "5m", memory: "32Mi" }, limits: { memory: "512Mi" } },
    securityContext: securityContext(NON_ROOT, settings.relay),
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [TLS, AUTHORITY, SHARED_TMP],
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
