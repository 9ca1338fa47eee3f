import tls from "node:tls";
import { InputError } from "../model/errors.ts";
import { readText } from "./host.ts";

type PemField = "certificate-authority" | "client-certificate" | "client-key";

/** A certificate or key, from the kubeconfig's `FIELD-data` or else from the file that `FIELD` names. */
export function readPem<Field extends PemField>(
  entry: { [Key in NoInfer<Field> | `${NoInfer<Field>}-data`]?: string },
  field: Field,
): string | undefined {
  const data: string | undefined = entry[`${field}-data`];
  const file: string | undefined = entry[field];
  // The path is not quoted: a key pasted into the wrong field would be.
  const pem = data ? Buffer.from(data, "base64").toString() : file && readText(file, `the kubeconfig's ${field} file`);
  if (pem === undefined || pem.includes("-----BEGIN ")) return pem;
  throw new InputError(
    data
      ? `The kubeconfig's ${field}-data is not PEM in base64. Generate the kubeconfig again.`
      : `The kubeconfig's ${field} file is not PEM. Check the path.`,
  );
}

/** Node's own authorities, NODE_EXTRA_CA_CERTS among them, and the operating system's. */
export function trustedAuthorities(): string[] {
  return [...tls.getCACertificates("default"), ...tls.getCACertificates("system")];
}
