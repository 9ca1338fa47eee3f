import { existsSync } from "node:fs";
import path from "node:path";
import type { Connection } from "../model/cluster.ts";
import { InputError } from "../model/errors.ts";
import { type Host, readText } from "./host.ts";
import { inCluster } from "./in-cluster.ts";
import { type ClusterEntry, type Kubeconfig, parseKubeconfig, type UserEntry } from "./kubeconfig-file.ts";

/** The cluster and the user that a connection comes down to. */
export interface Target {
  server: URL;
  cluster: ClusterEntry;
  user: UserEntry;
  /** Where an object goes that names no namespace, if that is not `default`. */
  namespace?: string;
}

/** Chooses as kubectl does, except that it never falls back to localhost:8080, nor past a kubeconfig that was given. */
export function findTarget(connection: Connection, host: Host): Target {
  const files = connection.kubeconfig ? readGiven(connection.kubeconfig, host) : readAmbient(host);
  if (files.some((file) => file.clusters.length > 0)) return select(files, connection);
  if (connection.kubeconfig) throw new InputError("The kubeconfig has no clusters. Check that it is the right one.");

  const ownCluster = connection.context || connection.cluster ? undefined : inCluster(host);
  if (ownCluster) return ownCluster;
  const searched = host.env.KUBECONFIG ? "the files that KUBECONFIG names" : "~/.kube/config";
  throw new InputError(`No cluster is configured in ${searched}. Pass a kubeconfig, or set KUBECONFIG.`);
}

function readGiven(kubeconfig: string, host: Host): Kubeconfig[] {
  if (isContents(kubeconfig)) return [parseKubeconfig(kubeconfig, process.cwd(), "The kubeconfig")];
  const file = expandHome(kubeconfig.trim(), host);
  // Pulumi's provider hands on the value of KUBECONFIG, which may be a list.
  const listed = existsSync(file) ? [] : existingFiles(file, host);
  return (listed.length > 0 ? listed : [file]).map(readFile);
}

function readAmbient(host: Host): Kubeconfig[] {
  return existingFiles(host.env.KUBECONFIG || "~/.kube/config", host).map(readFile);
}

function isContents(kubeconfig: string): boolean {
  return /\n|^\{|^[\w-]+:\s/.test(kubeconfig.trim());
}

function existingFiles(list: string, host: Host): string[] {
  return list
    .split(path.delimiter)
    .map((file) => expandHome(file, host))
    .filter((file) => existsSync(file));
}

function expandHome(file: string, host: Host): string {
  return file.replace(/^~(?=$|[/\\])/, () => host.home);
}

function readFile(file: string): Kubeconfig {
  const subject = existsSync(file) || isPlainlyPath(file) ? file : "(not shown, in case it is a credential)";
  return parseKubeconfig(readText(file, `the kubeconfig ${subject}`), path.dirname(file), `The kubeconfig ${subject}`);
}

/** Whether an error may quote the text. A value that is neither YAML nor a file may be a token, or base64. */
function isPlainlyPath(text: string): boolean {
  return /^[\w.@ /\\:-]{1,200}$/.test(text) && /^(\.{0,2}[/\\]|\w:\\)|(config|\.conf|\.ya?ml|\.json)$/.test(text);
}

function select(files: Kubeconfig[], connection: Connection): Target {
  const contexts = files.flatMap((file) => file.contexts);
  const clusters = files.flatMap((file) => file.clusters);
  const users = files.flatMap((file) => file.users);

  const contextName = connection.context || files.map((file) => file["current-context"]).find(Boolean);
  if (!contextName && !connection.cluster) {
    throw new InputError(`The kubeconfig has no current context. Set \`context\`; ${choices(contexts)}.`);
  }
  const context = contextName ? named(contexts, contextName, "context").context : {};
  const { name, cluster } = named(clusters, connection.cluster || (context.cluster ?? ""), "cluster");
  const server = serverOf(name, cluster);
  const user = context.user ? named(users, context.user, "user").user : {};
  return { server, cluster, user, namespace: context.namespace };
}

/** Among several files, the first to use a name wins. */
function named<Entry extends { name: string }>(entries: Entry[], name: string, kind: string): Entry {
  const entry = entries.find((candidate) => candidate.name === name);
  if (!entry) throw new InputError(`The kubeconfig has no ${kind} "${name}"; ${choices(entries)}.`);
  return entry;
}

function choices(entries: { name: string }[]): string {
  const names = [...new Set(entries.map(({ name }) => `"${name}"`))];
  return `it has ${names.slice(0, 10).join(", ") || "none"}${names.length > 10 ? " and more" : ""}`;
}

function serverOf(name: string, cluster: ClusterEntry): URL {
  const address = cluster.server ?? "";
  const server = URL.parse(address.includes("://") ? address : `https://${address}`);
  if (server?.protocol === "https:" || server?.protocol === "http:") return server;
  throw new InputError(`The kubeconfig's cluster "${name}" has no valid server. Set it to https://HOST:PORT.`);
}
