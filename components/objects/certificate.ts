import type * as k8s from "@pulumi/kubernetes";
import { milliseconds, SECOND } from "../../sdk/model/duration.ts";
import type { ControllerSettings } from "../settings/controller.ts";
import { metadata, readyWithin, type ObjectMeta } from "./common.ts";
import { digest, serviceHost } from "./controller.ts";

/** The name of cert-manager's Certificate, and of the Secret that it writes. */
export const SERVING_CERTIFICATE = "kubearmor-webhook-tls";
const AUTHORITY = "kubearmor-webhook-ca";
const SELF_SIGNED = "kubearmor-self-signed";

/** Named after its contents, so that a renewal is a rolling update and the old pods keep the old one meanwhile. */
export function certificateSecretMetadata(namespace: string, certificate: string): ObjectMeta {
  return metadata(`${SERVING_CERTIFICATE}-${digest(certificate)}`, namespace);
}

export interface CertManagerObject extends k8s.apiextensions.CustomResourceArgs {
  metadata: ObjectMeta;
  spec: object;
}

/** What cert-manager needs, by child name. The first three are a private CA, for an install that names no issuer. */
export const CERT_MANAGER_KINDS = {
  "self-signed": "Issuer",
  authority: "Certificate",
  issuer: "Issuer",
  certificate: "Certificate",
};

export type CertManagerPart = keyof typeof CERT_MANAGER_KINDS;

export function certManagerObject(
  { agent, certificate }: ControllerSettings,
  part: CertManagerPart,
): CertManagerObject {
  const lifetime = Math.round(milliseconds(certificate.validity) / SECOND);
  const parts: Record<CertManagerPart, [name: string, spec: object]> = {
    "self-signed": [SELF_SIGNED, { selfSigned: {} }],
    authority: [
      AUTHORITY,
      {
        isCA: true,
        commonName: AUTHORITY,
        secretName: AUTHORITY,
        duration: `${20 * 365 * 24}h0m0s`,
        // With the same key, what the old CA certificate signed is trusted under the new one too.
        privateKey: { algorithm: "ECDSA", rotationPolicy: "Never" },
        issuerRef: { name: SELF_SIGNED },
      },
    ],
    issuer: [AUTHORITY, { ca: { secretName: AUTHORITY } }],
    certificate: [
      SERVING_CERTIFICATE,
      {
        dnsNames: [serviceHost(agent.namespace)],
        secretName: SERVING_CERTIFICATE,
        duration: `${lifetime}s`,
        renewBefore: `${Math.round(lifetime / 2)}s`,
        privateKey: { algorithm: "ECDSA" },
        issuerRef: certificate.issuerRef ?? { name: AUTHORITY },
      },
    ],
  };
  const [name, spec] = parts[part];
  // So that a failure to issue is reported here, not as a controller that never starts.
  const annotations = { "pulumi.com/waitFor": "condition=Ready", ...readyWithin(agent) };
  return {
    apiVersion: "cert-manager.io/v1",
    kind: CERT_MANAGER_KINDS[part],
    metadata: { ...metadata(name, agent.namespace), annotations },
    spec,
  };
}
