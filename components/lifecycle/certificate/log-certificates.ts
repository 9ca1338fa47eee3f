import type { Lifecycle } from "../host/lifecycle.ts";

export interface LogCertificatesInputs {
  /** The names of the relay's Service. */
  hosts: string[];
}

/** Certificates and keys in PEM. */
export interface LogCertificatesOutputs {
  authority: string;
  authorityKey: string;
  client: string;
  clientKey: string;
  server: string;
  serverKey: string;
}

/** What `logTls` needs: the authority with which each agent signs for itself, a client's pair, and the relay's. */
export const logCertificates: Lifecycle<LogCertificatesInputs, LogCertificatesOutputs> = {
  check: (inputs) => inputs,
  diff: (state, { hosts }) => Promise.resolve(state.hosts.join() === hosts.join() ? "none" : "update"),
  create: (inputs) => issue(inputs),
  update: (state, inputs) => issue(inputs, state),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function issue({ hosts }: LogCertificatesInputs, last?: LogCertificatesOutputs): Promise<LogCertificatesOutputs> {
  // Slow to load, and most updates issue nothing.
  const { newLogAuthority, newLogCertificate } = await import("./issuer.ts");
  const authority = last ? { certificate: last.authority, key: last.authorityKey } : await newLogAuthority();
  const client = await newLogCertificate(authority, "kubearmor-log-client");
  const server = await newLogCertificate(authority, "kubearmor-relay", hosts);
  return {
    authority: authority.certificate,
    authorityKey: authority.key,
    client: client.certificate,
    clientKey: client.key,
    server: server.certificate,
    serverKey: server.key,
  };
}
