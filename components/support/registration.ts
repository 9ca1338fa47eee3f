import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { checkWebhooks } from "../../sdk/rules/webhooks/index.ts";
import type { CertificateOutputs } from "../lifecycle/certificate/certificate.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import type { ObjectMeta } from "../objects/common.ts";
import type { Registration } from "../objects/registration.ts";
import { from } from "./children.ts";
import { liveSecret } from "./live-data.ts";
import { userError } from "./user-error.ts";

export type ChildOptions = pulumi.CustomResourceOptions & { parent: pulumi.Resource };

export interface Serving {
  resource: pulumi.Resource;
  secretName: pulumi.Output<string>;
  caBundle?: pulumi.Output<string>;
}

export interface CertificateRequest {
  host: pulumi.Input<string>;
  validity: pulumi.Input<string>;
  /** That of the Secret, given the certificate in PEM. */
  metadata(certificate: pulumi.Output<string>): pulumi.Output<ObjectMeta>;
  /** For a Secret whose name outlasts a renewal. Replacing it would first delete each Deployment that mounts it. */
  inPlace?: boolean;
}

/** A serving certificate from a private authority, in a TLS Secret. */
export function issueCertificate(
  name: string,
  request: CertificateRequest,
  options: ChildOptions,
): Required<Serving> & { certificate: pulumi.Output<string> } {
  const issued = lifecycleResource<CertificateOutputs>(
    "Certificate",
    name,
    { host: request.host, validity: request.validity },
    { ...options, outputs: ["authority", "certificate", "key"], additionalSecretOutputs: ["key", "authorityKey"] },
  );
  // Under Pulumi's mocks nothing is issued.
  const certificate = issued.certificate.apply((pem = "") => pem);
  const metadata = request.metadata(certificate);
  const stringData = { "tls.crt": certificate, "tls.key": issued.key };
  const secret = [`${name}-certificate`, { metadata, type: "kubernetes.io/tls", stringData }, options] as const;
  return {
    resource: request.inPlace ? liveSecret(...secret) : new k8s.core.v1.Secret(...secret),
    secretName: metadata.name,
    caBundle: issued.authority.apply((pem = "") => Buffer.from(pem).toString("base64")),
    certificate,
  };
}

/** Registers a webhook, once it has passed the rules that the policy packs hold every other to. */
export function register<Settings>(
  name: string,
  settings: pulumi.Output<Settings>,
  build: (known: Settings) => Registration,
  options: ChildOptions,
): k8s.admissionregistration.v1.MutatingWebhookConfiguration {
  const checked = (known: Settings): Registration => {
    const registration = build(known);
    const blocks = checkWebhooks([registration]).filter(({ severity }) => severity === "block");
    if (blocks.length === 0) return registration;
    throw userError(blocks.map(({ rule, message }) => `${rule}: ${message}`).join("\n"), options.parent);
  };
  return new k8s.admissionregistration.v1.MutatingWebhookConfiguration(name, from(settings, checked), options);
}
