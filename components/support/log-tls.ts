import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { LOG_TLS_SECRETS } from "../../sdk/model/installation.ts";
import type { LogCertificatesOutputs } from "../lifecycle/certificate/log-certificates.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import { metadata } from "../objects/common.ts";
import { relayHosts } from "../objects/relay.ts";
import type { AgentArgs } from "../types/inputs.ts";
import { unlessGiven } from "./children.ts";
import { warn } from "./log.ts";
import type { ChildOptions } from "./registration.ts";
import { after } from "./survey.ts";
import { userError } from "./user-error.ts";

const KEYS_IN_FILES =
  `The Secrets ${Object.values(LOG_TLS_SECRETS).join(" and ")} are rendered with their private keys, and whoever ` +
  "has those can read the log feeds. Keep the two files out of version control, or give the agent a tlsSecret " +
  "that is made in the cluster.";

/** A program that has cert-manager keep the webhook's key out of rendered files gets no other key there unasked. */
export function refuseKeysInFiles(
  component: pulumi.Resource,
  { logTls, tlsSecret }: AgentArgs,
  connection: pulumi.Output<Target>,
): pulumi.Output<void> {
  return pulumi.all([connection, tlsSecret]).apply(([target, own]) => {
    if (target !== RENDER_ONLY || logTls !== undefined || own !== undefined) return;
    const message =
      "logTls: it is on by default, and would render the log feeds' private keys into the files. Set " +
      "agent.tlsSecret to a CA that cert-manager makes, or logTls: true to accept the keys in the files.";
    throw userError(message, component);
  });
}

/** For the `dependsOn` of the agent and the relay. It is empty where they have a CA of the user's, or no TLS. */
export function logCertificatesFor(
  name: string,
  { logTls, tlsSecret }: AgentArgs,
  { namespace, connection }: { namespace: pulumi.Output<string>; connection: pulumi.Output<Target> },
  options: ChildOptions,
): pulumi.Input<pulumi.Resource[]> {
  if (logTls === false) return [];
  return unlessGiven(tlsSecret, () => {
    const secrets = issueLogCertificates(name, namespace, options);
    after(secrets, connection).apply((target) => target === RENDER_ONLY && warn(KEYS_IN_FILES, options.parent));
    return secrets;
  });
}

/**
 * The Secrets of `logTls`. Their names are fixed and no pod template holds anything of their contents, so a preview
 * shows the agents whole, and replacing the certificates cannot replace a DaemonSet.
 */
function issueLogCertificates(
  name: string,
  namespace: pulumi.Output<string>,
  options: ChildOptions,
): pulumi.Resource[] {
  const keys = ["authorityKey", "clientKey", "serverKey"] as const;
  const issued = lifecycleResource<LogCertificatesOutputs>(
    "LogCertificates",
    name,
    { hosts: namespace.apply(relayHosts) },
    { ...options, outputs: ["authority", "client", "server", ...keys], additionalSecretOutputs: [...keys] },
  );
  const secret = (part: keyof typeof LOG_TLS_SECRETS, contents: k8s.core.v1.SecretArgs): pulumi.Resource =>
    new k8s.core.v1.Secret(
      `${name}-log-${part}`,
      { metadata: namespace.apply((known) => metadata(LOG_TLS_SECRETS[part], known)), ...contents },
      options,
    );
  return [
    secret("authority", {
      type: "kubernetes.io/tls",
      stringData: { "tls.crt": issued.authority, "tls.key": issued.authorityKey },
    }),
    secret("certificates", {
      stringData: {
        "ca.crt": issued.authority,
        "client.crt": issued.client,
        "client.key": issued.clientKey,
        "server.crt": issued.server,
        "server.key": issued.serverKey,
      },
    }),
  ];
}
