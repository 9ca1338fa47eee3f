import { setTimeout as sleep } from "node:timers/promises";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import type { Sandbox } from "../../sandbox/index.ts";
import { listCustom, WEBHOOK } from "./support.ts";

const API = "/apis/cert-manager.io/v1";

const definition = (kind: string, plural: string) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${plural}.cert-manager.io` },
  spec: {
    group: "cert-manager.io",
    scope: "Namespaced",
    names: { kind, plural },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

/** A stand-in that marks issuers and certificates Ready, writes the Secrets, and injects the CA. Returns its end. */
export async function simulateCertManager(sandbox: Sandbox): Promise<() => Promise<void>> {
  const { api } = sandbox;
  const issued = new Map<string, string>();

  async function reconcile(): Promise<void> {
    for (const plural of ["issuers", "certificates"]) {
      for (const { metadata, spec, status } of await listCustom(sandbox, `${API}/${plural}`)) {
        if (status) continue;
        const { namespace, name } = metadata;
        if (spec.dnsNames) {
          const { cert, key } = await selfSigned(spec.dnsNames[0]);
          await sandbox.apply(
            {
              apiVersion: "v1",
              kind: "Secret",
              metadata: { name: spec.secretName },
              stringData: { "tls.crt": cert, "tls.key": key },
            },
            namespace,
          );
          issued.set(`${namespace}/${name}`, cert);
        }
        await api.patch(`${API}/namespaces/${namespace}/${plural}/${name}`, {
          status: { conditions: [{ type: "Ready", status: "True" }] },
        });
      }
    }
    const webhook = await api.find(WEBHOOK);
    const authority = issued.get(webhook?.metadata.annotations["cert-manager.io/inject-ca-from"]);
    if (authority)
      await api.patch(
        WEBHOOK,
        [{ op: "add", path: "/webhooks/0/clientConfig/caBundle", value: base64(authority) }],
        "json",
      );
  }

  await sandbox.apply([definition("Issuer", "issuers"), definition("Certificate", "certificates")]);
  let running = true;
  const loop = (async () => {
    for (; running; await sleep(500)) await reconcile();
  })();
  return () => ((running = false), loop);
}
