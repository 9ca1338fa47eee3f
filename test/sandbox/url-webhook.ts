import { randomUUID } from "node:crypto";
import { once } from "node:events";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { waitFor } from "../support/wait.ts";
import { admissionHandler, type Mutate } from "./admission.ts";
import type { Api } from "./api.ts";
import { base64, type Certificate } from "./certificate.ts";

export interface WebhookOptions {
  mutate: Mutate;
  /** @default all */
  namespaces?: string[];
  /** Of the configuration. */
  name?: string;
  /** Fields to override. By default it takes pod CREATE, and fails open after 10 s. */
  webhook?: object;
}

export interface UrlWebhook {
  name: string;
  /** Stops serving, and leaves the registration. */
  stop(): void;
  /** Deletes the registration too. */
  remove(): Promise<void>;
}

const CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/** Serves and registers a mutating webhook. Resolves once the API server calls it. */
export async function addUrlWebhook(api: Api, certificate: Certificate, options: WebhookOptions): Promise<UrlWebhook> {
  const { name = `sandbox-${randomUUID().slice(0, 8)}`, namespaces } = options;
  let probed = false;
  const server = https.createServer({ ...certificate, keepAliveTimeout: 0 }, (request, response) => {
    const mutate = request.url!.startsWith("/probe") ? () => (probed = true) : options.mutate;
    void admissionHandler(mutate)(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const entry = (purpose: string, resource: string) => ({
    name: `${purpose}.sandbox.test`,
    clientConfig: { url: `${url}/${purpose}`, caBundle: base64(certificate.cert) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: [resource], operations: ["CREATE"] }],
    failurePolicy: "Ignore",
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  });
  // "In" needs a value, and no namespace has this name.
  const values = namespaces && [...namespaces, "no_namespace"];
  const namespaceSelector = values && {
    matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "In", values }],
  };
  const labels = { "sandbox.test/probe": name };
  await api.post(CONFIGURATIONS, {
    metadata: { name },
    webhooks: [
      { ...entry("mutate", "pods"), namespaceSelector, ...options.webhook },
      { ...entry("probe", "podtemplates"), objectSelector: { matchLabels: labels } },
    ],
  });
  // The second entry shows when the configuration is in force, whatever the first one selects.
  await waitFor(`the API server to call ${name}`, async () => {
    await api.request("POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", { metadata: { name, labels } });
    return probed;
  });
  await api.patch(`${CONFIGURATIONS}/${name}`, [{ op: "remove", path: "/webhooks/1" }], "json");

  const stop = () => void server.close().closeAllConnections();
  return { name, stop, remove: () => api.delete(`${CONFIGURATIONS}/${name}`).then(stop) };
}
