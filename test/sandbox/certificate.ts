import "reflect-metadata";
import { KeyObject } from "node:crypto";
import { isIP } from "node:net";
import { BasicConstraintsExtension, SubjectAlternativeNameExtension, X509CertificateGenerator } from "@peculiar/x509";

export interface Certificate {
  cert: string;
  key: string;
}

const DAY = 86_400_000;

/** A server certificate, in PEM, that is its own authority. */
export function selfSigned(...hosts: string[]): Promise<Certificate> {
  return selfSignedFor({ from: Date.now() - DAY, to: Date.now() + 365 * DAY }, ...hosts);
}

/** The same, valid between two times in milliseconds. */
export async function selfSignedFor(span: { from: number; to: number }, ...hosts: string[]): Promise<Certificate> {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await X509CertificateGenerator.createSelfSigned({
    name: "CN=sandbox",
    keys,
    signingAlgorithm: algorithm,
    notBefore: new Date(span.from),
    notAfter: new Date(span.to),
    extensions: [
      new BasicConstraintsExtension(true),
      new SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: `${certificate.toString("pem")}\n`, key };
}

export const base64 = (text: string) => Buffer.from(text).toString("base64");
