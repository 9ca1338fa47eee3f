// How the agent and the relay set up their feeds, from their pods' flags and volumes. It follows their source.
import "reflect-metadata";
import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import path from "node:path";
import * as x509 from "@peculiar/x509";
import type { Api } from "./api.ts";
import type { Certificate } from "./certificate.ts";
import { isAgent } from "./pods.ts";

const YEAR = 365 * 86_400_000;
const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };

/** A server with these takes only clients that have a certificate of `ca`. */
export type FeedTls = Certificate & { ca: string };

/** Of a flag that is given twice, Go takes the last. */
function flag(pod: any, name: string): string | undefined {
  const pattern = new RegExp(`^--?${name}(?:=(.*))?$`);
  const given = pod.spec.containers[0].args?.map((arg: string) => pattern.exec(arg)).findLast(Boolean);
  return given && (given[1] ?? "true");
}

export const feedPort = (pod: any): number => Number(flag(pod, isAgent(pod) ? "gRPC" : "gRPCPort") ?? 32767);

/** Undefined for a feed in plain text. It rejects where the real program would exit. */
export async function feedTls(api: Api, pod: any, startedAt: Date): Promise<FeedTls | undefined> {
  if (flag(pod, "tlsEnabled") !== "true") return undefined;
  const read = (file: string) => mountedFile(api, pod, flag(pod, "tlsCertPath") ?? "/var/lib/kubearmor/tls", file);
  const ca = await read("ca.crt");
  if (!isAgent(pod)) return { ca, cert: await read("server.crt"), key: await read("server.key") };
  if ((flag(pod, "tlsCertProvider") ?? "self") !== "self") throw new Error("the agent has no path for a certificate");
  return { ca, ...(await agentCertificate({ cert: ca, key: await read("ca.key") }, pod.status.hostIP, startedAt)) };
}

async function mountedFile(api: Api, { metadata, spec }: any, folder: string, file: string): Promise<string> {
  const mount = spec.containers[0].volumeMounts?.find(({ mountPath }: any) => mountPath === folder);
  const secret = spec.volumes?.find(({ name }: any) => name === mount?.name)?.secret;
  const key = secret?.items ? secret.items.find((item: any) => item.path === file)?.key : file;
  const found = secret && (await api.find(`/api/v1/namespaces/${metadata.namespace}/secrets/${secret.secretName}`));
  if (!found?.data?.[key]) throw new Error(`there is no ${path.join(folder, file)}`);
  return atob(found.data[key]);
}

/** What an agent signs for itself as it starts: for its node's address, and for a year. */
export async function agentCertificate(authority: Certificate, address: string, startedAt: Date): Promise<Certificate> {
  if (!authority.key.startsWith("-----BEGIN RSA PRIVATE KEY")) throw new Error("the authority's key is not PKCS#1");
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: "O=kubearmor, CN=kubearmor",
    issuer: new x509.X509Certificate(authority.cert).subjectName,
    notBefore: startedAt,
    notAfter: new Date(startedAt.getTime() + YEAR),
    signingAlgorithm: RSA,
    publicKey: publicKey.export({ type: "spki", format: "der" }),
    signingKey: createPrivateKey(authority.key).toCryptoKey(RSA, false, ["sign"]),
    extensions: [
      new x509.BasicConstraintsExtension(false),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: "ip", value: address }]),
    ],
  });
  return {
    cert: `${certificate.toString("pem")}\n`,
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}
