import { milliseconds } from "../../../sdk/model/duration.ts";
import type { Lifecycle } from "../host/lifecycle.ts";

export interface CertificateInputs {
  host: string;
  validity: string;
}

/** Certificates and keys in PEM. */
export interface CertificateOutputs {
  authority: string;
  authorityKey: string;
  certificate: string;
  key: string;
  renewAt: string;
}

/**
 * The webhook's serving certificate. A renewal keeps the authority, so the API server trusts the old certificate and
 * the new one at once, and the webhook's registration does not change.
 */
export const certificate: Lifecycle<CertificateInputs, CertificateOutputs> = {
  check: (inputs) => inputs,

  diff(state, { host, validity }) {
    const current = state.host === host && state.validity === validity && Date.now() < Date.parse(state.renewAt);
    return Promise.resolve(current ? "none" : "update");
  },

  create: (inputs) => issue(inputs),
  update: (state, inputs) => issue(inputs, state),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function issue({ host, validity }: CertificateInputs, last?: CertificateOutputs): Promise<CertificateOutputs> {
  // Slow to load, and most updates issue nothing.
  const { newAuthority, newServingCertificate } = await import("./issuer.ts");
  const authority = last ? { certificate: last.authority, key: last.authorityKey } : await newAuthority();
  const lifetime = milliseconds(validity);
  const serving = await newServingCertificate(authority, host, new Date(Date.now() + lifetime));
  return {
    authority: authority.certificate,
    authorityKey: authority.key,
    ...serving,
    renewAt: new Date(Date.now() + lifetime / 2).toISOString(),
  };
}
