import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { LOG_TLS_SECRETS } from "../../sdk/model/installation.ts";
import type { LogCertificatesOutputs } from "../lifecycle/certificate/log-certificates.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import { metadata } from "../objects/common.ts";
import { relayHosts } from "../objects/relay.ts";
import type { ChildOptions } from "./registration.ts";

/**
 * The Secrets of `logTls`. Their names are fixed and no pod template holds anything of their contents, so a preview
 * shows the agents whole, and replacing the certificates cannot replace a DaemonSet.
 */
export function issueLogCertificates(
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
