import "reflect-metadata";
import { createPrivateKey, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { HOUR } from "../../../sdk/model/duration.ts";

/** Both in PEM. */
export interface KeyPair {
  certificate: string;
  key: string;
}

const ECDSA = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const RSA = { name: "RSASSA-PKCS1-v1_5", modulusLength: 3072, publicExponent: Uint8Array.of(1, 0, 1), hash: "SHA-256" };
type Algorithm = typeof ECDSA | typeof RSA;

/** RFC 5280's "no expiry". Each authority is trusted for one purpose, in one cluster. */
const NEVER = new Date("9999-12-31T23:59:59Z");

/** The cluster's clocks may be behind this machine's. */
const backdated = (): Date => new Date(Date.now() - 24 * HOUR);

/** A webhook's authority. Its key never enters the cluster. */
export function newAuthority(): Promise<KeyPair> {
  return selfSign("CN=kubearmor-webhook-ca", ECDSA);
}

export function newServingCertificate(authority: KeyPair, host: string, notAfter: Date): Promise<KeyPair> {
  return sign(authority, { subject: "CN=kubearmor-webhook", hosts: [host], notAfter });
}

/** The log feeds' authority. The agent reads its key only as RSA in PKCS#1. */
export async function newLogAuthority(): Promise<KeyPair> {
  const { certificate, key } = await selfSign("CN=kubearmor-log-ca", RSA);
  return { certificate, key: createPrivateKey(key).export({ type: "pkcs1", format: "pem" }).toString() };
}

/** With `hosts` a server's, and without them a client's. It does not expire, as nothing in the cluster would renew it. */
export function newLogCertificate(authority: KeyPair, name: string, hosts?: string[]): Promise<KeyPair> {
  return sign(authority, { subject: `CN=${name}`, hosts, notAfter: NEVER });
}

async function selfSign(name: string, algorithm: Algorithm): Promise<KeyPair> {
  const keys = await newKeys(algorithm);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name,
    notBefore: backdated(),
    notAfter: NEVER,
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(certificate, keys);
}

async function sign(
  authority: KeyPair,
  { subject, hosts, notAfter }: { subject: string; hosts?: string[]; notAfter: Date },
): Promise<KeyPair> {
  const issuer = new x509.X509Certificate(authority.certificate);
  const issuerKey = createPrivateKey(authority.key);
  const algorithm = issuerKey.asymmetricKeyType === "rsa" ? RSA : ECDSA;
  const keys = await newKeys(ECDSA);
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer.subjectName,
    notBefore: backdated(),
    notAfter,
    signingAlgorithm: algorithm,
    publicKey: keys.publicKey,
    signingKey: issuerKey.toCryptoKey(algorithm, false, ["sign"]),
    extensions: [
      ...(hosts ? [new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: "dns", value })))] : []),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[hosts ? "serverAuth" : "clientAuth"]]),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return toPem(certificate, keys);
}

function newKeys(algorithm: Algorithm): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
}

async function toPem(certificate: x509.X509Certificate, { privateKey }: webcrypto.CryptoKeyPair): Promise<KeyPair> {
  const key = x509.PemConverter.encode(await webcrypto.subtle.exportKey("pkcs8", privateKey), "PRIVATE KEY");
  return { certificate: `${certificate.toString("pem")}\n`, key: `${key}\n` };
}
