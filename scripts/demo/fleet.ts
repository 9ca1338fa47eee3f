import path from "node:path";
import { referencesOf } from "../../sdk/restart/plan/references.ts";
import { isWorkload, podSpecOf } from "../../test/sandbox/apply.ts";
import type { Sandbox } from "../../test/sandbox/index.ts";
import { readManifests } from "../../test/sandbox/manifests.ts";
import { unsettled } from "../../test/sandbox/settling.ts";
import { waitFor } from "../../test/support/wait.ts";
import { claim } from "../../test/support/workloads.ts";

export interface FleetFile {
  file: string;
  namespace: string;
  objects: any[];
  /** The kinds of its other objects. */
  leftOut: string[];
}

/** Beside workloads, what decides how they restart. Nothing else is applied, so a file's webhooks are never called. */
const SUPPORTING_KINDS = ["PodDisruptionBudget", "PersistentVolumeClaim", "ResourceQuota", "LimitRange", "Service"];
const WORKLOAD_API = /^(apps|batch|policy)\/v1$/;
/** The product never restarts pods here. */
const RESERVED_NAMESPACE = /^(kube-.*|kubearmor)$/;
/** A fleet that has not changed for this long will get no further. */
const QUIET_MS = 15_000;

/** Reads manifests, giving each file a namespace named after it. */
export async function readFleet(files: string[]): Promise<FleetFile[]> {
  const contents = await Promise.all(files.map(readManifests));
  const taken = new Set<string>();
  const fleet = files.map((file, position) => {
    const all = contents[position]!;
    const namespace = namespaceFor(file, taken);
    const objects = all.filter((object) => isWorkload(object) || SUPPORTING_KINDS.includes(object.kind));
    const others = all.filter((object) => !objects.includes(object));
    const misspelt = others.find(
      ({ apiVersion, kind }) => WORKLOAD_API.test(apiVersion) && kind !== "ControllerRevision",
    );
    if (misspelt)
      throw new Error(`${file}: ${misspelt.apiVersion} has no kind "${misspelt.kind}". Check its spelling.`);
    const nameless = objects.find(({ metadata }) => !metadata?.name);
    if (nameless) throw new Error(`${file} holds a ${nameless.kind} with no metadata.name. Give it one.`);
    const names = objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
    const repeated = names.find((name, index) => names.indexOf(name) < index);
    if (repeated) throw new Error(`${file} holds ${repeated} twice. A file gets one namespace, so split it.`);
    return {
      file,
      namespace,
      objects: objects.map((it) => asNew(it, namespace)),
      leftOut: [...new Set(others.map(({ kind }) => kind))],
    };
  });
  if (!fleet.some(({ objects }) => objects.some(isWorkload))) {
    throw new Error(
      `There is no workload in ${files.join(", ")}. Give manifests of Deployments, StatefulSets or the like.`,
    );
  }
  return fleet;
}

function namespaceFor(file: string, taken: Set<string>): string {
  const words = path
    .parse(file)
    .name.toLowerCase()
    .slice(0, 50)
    .match(/[a-z0-9]+/g) ?? ["app"];
  const base = words.join("-").replace(RESERVED_NAMESPACE, "app-$1");
  let name = base;
  for (let number = 2; taken.has(name); number++) name = `${base}-${number}`;
  taken.add(name);
  return name;
}

/** Drops what `kubectl get -o yaml` carries over from another cluster. */
function asNew({ metadata: { name, labels, annotations }, status, ...rest }: any, namespace: string) {
  const object = { ...rest, metadata: { name, namespace, labels, annotations } };
  if (object.kind === "Service") {
    const ports = object.spec?.ports?.map(({ nodePort, ...port }: any) => port);
    return { ...object, spec: { clusterIP: "None", selector: object.spec?.selector, ports } };
  }
  if (object.kind !== "PersistentVolumeClaim") return object;
  return { ...object, metadata: { name, namespace, labels }, spec: { ...object.spec, volumeName: undefined } };
}

/** Resolves with the workloads that could not start, such as those that ask for a node which the sandbox lacks. */
export async function deployFleet(sandbox: Sandbox, fleet: FleetFile[]): Promise<string[]> {
  await sandbox.apply([...standIns(fleet), ...fleet.flatMap(emptySettings), ...fleet.flatMap(missingClaims)]);
  for (const { file, namespace, objects } of fleet) {
    for (const object of objects) {
      if (await sandbox.api.collectionOf(object)) continue;
      throw new Error(
        `${file}: Kubernetes ${sandbox.version} has no ${object.kind} in ${object.apiVersion}. Update its apiVersion.`,
      );
    }
    await sandbox.apply(objects, namespace).catch((error) => {
      throw new Error(`The API server refuses an object of ${file}. ${error.message}`);
    });
  }
  await Promise.all(Object.values(sandbox.mirrors).map((mirror) => mirror.catchUp()));
  let changedAt = Date.now();
  const unsubscribe = sandbox.mirrors.pods.subscribe(() => (changedAt = Date.now()));
  await waitFor(
    "the fleet",
    () => unsettled(sandbox.mirrors).length === 0 || Date.now() - changedAt > QUIET_MS,
    Infinity,
  );
  unsubscribe();
  return unsettled(sandbox.mirrors)
    .filter(({ metadata }) => !metadata.ownerReferences)
    .map(({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name}`);
}

/** The cluster-wide objects that the pods name, without which they are refused. */
function standIns(fleet: FleetFile[]): object[] {
  const specs = fleet.flatMap(({ objects }) => objects.filter(isWorkload).map(podSpecOf));
  const named = (field: string) => [...new Set<string>(specs.flatMap((spec) => spec?.[field] || []))];
  return [
    ...named("priorityClassName")
      .filter((name) => !String(name).startsWith("system-"))
      .map((name) => ({ apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: { name }, value: 0 })),
    ...named("runtimeClassName").map((name) => ({
      apiVersion: "node.k8s.io/v1",
      kind: "RuntimeClass",
      metadata: { name },
      handler: "runc",
    })),
  ];
}

/** The Secrets and ConfigMaps that the pods need, with no values: a file's own are never applied. */
function emptySettings({ namespace, objects }: FleetFile): object[] {
  const specs = objects.filter(isWorkload).map(podSpecOf);
  const needed = specs.filter((spec) => Array.isArray(spec?.containers)).flatMap(referencesOf);
  const settings = needed.filter(({ kind }) => kind === "Secret" || kind === "ConfigMap");
  return [...Map.groupBy(settings, ({ kind, name }) => `${kind}/${name}`).values()].map((uses) => ({
    apiVersion: "v1",
    kind: uses[0]!.kind,
    metadata: { namespace, name: uses[0]!.name },
    data: Object.fromEntries(uses.flatMap(({ keys }) => keys).map((key) => [key, ""])),
  }));
}

/** The claims that the pods mount and the file lacks. */
function missingClaims({ namespace, objects }: FleetFile): object[] {
  const volumes = objects.filter(isWorkload).flatMap((object) => podSpecOf(object)?.volumes ?? []);
  const names = new Set<string>(volumes.flatMap((volume) => volume?.persistentVolumeClaim?.claimName ?? []));
  for (const { kind, metadata } of objects) if (kind === "PersistentVolumeClaim") names.delete(metadata.name);
  return [...names].map((name) => ({ ...claim(name), metadata: { namespace, name } }));
}
