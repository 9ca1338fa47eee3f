import path from "node:path";
import { z } from "zod";
import { parseInput } from "../model/errors.ts";
import { parseYamlDocuments } from "./yaml-documents.ts";

const text = z.string().optional();
const flag = z.boolean().optional();

/** The format is kubectl's, which ignores unknown keys, and reads each path from the folder of the file that has it. */
function kubeconfigSchema(folder: string) {
  const file = z
    .string()
    .transform((name) => path.resolve(folder, name))
    .optional();
  const cluster = z.object({
    server: text,
    "certificate-authority": file,
    "certificate-authority-data": text,
    "insecure-skip-tls-verify": flag,
    "tls-server-name": text,
    "proxy-url": text,
    "disable-compression": flag,
    extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).optional(),
  });
  const exec = z.object({
    apiVersion: z.enum(["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]),
    command: z.string().transform((name) => (path.basename(name) === name ? name : path.resolve(folder, name))),
    args: z.array(z.string()).default([]),
    env: z.array(z.object({ name: z.string(), value: z.string().default("") })).default([]),
    installHint: text,
    provideClusterInfo: flag,
    interactiveMode: z.enum(["Never", "IfAvailable", "Always"]).default("IfAvailable"),
  });
  const user = z.object({
    token: text,
    tokenFile: file,
    username: text,
    password: text,
    "client-certificate": file,
    "client-certificate-data": text,
    "client-key": file,
    "client-key-data": text,
    exec: exec.optional(),
    "auth-provider": z.object({ name: text, config: z.object({ "id-token": text }).optional() }).optional(),
    as: text,
    "as-uid": text,
    "as-groups": z.array(z.string()).optional(),
    "as-user-extra": z.record(z.string(), z.array(z.string())).optional(),
  });
  const name = z.string().default("");
  return z.object({
    "current-context": text,
    clusters: z.array(z.object({ name, cluster: cluster.default({}) })).default([]),
    users: z.array(z.object({ name, user: user.default({}) })).default([]),
    contexts: z
      .array(z.object({ name, context: z.object({ cluster: text, user: text, namespace: text }).default({}) }))
      .default([]),
  });
}

export type Kubeconfig = z.output<ReturnType<typeof kubeconfigSchema>>;
export type ClusterEntry = Kubeconfig["clusters"][number]["cluster"];
export type UserEntry = Kubeconfig["users"][number]["user"];
export type ExecEntry = NonNullable<UserEntry["exec"]>;

export function parseKubeconfig(source: string, folder: string, subject: string): Kubeconfig {
  const [first] = parseYamlDocuments(source, subject);
  return parseInput(kubeconfigSchema(folder), first ?? {}, subject);
}
