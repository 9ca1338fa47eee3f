import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import type { Sandbox } from "../sandbox/index.ts";
import { sharedManifest } from "../support/shared.ts";
import { budget, claim, deployment } from "../support/workloads.ts";

export const REPLICAS = 10;
const PER_NAMESPACE = 50;

export const SOURCE = "apps/online-boutique.yaml";

/** The containers of a real application's first Deployment. */
function realContainers(): object[] {
  const objects = parseAllDocuments(readFileSync(sharedManifest(SOURCE), "utf8")).map((document) => document.toJS());
  return objects.find((object) => object?.kind === "Deployment").spec.template.spec.containers;
}

export const namespaceOf = (index: number): string => `team-${Math.floor(index / PER_NAMESPACE)}`;

/** Deployments `app-0` and onwards. A tenth have a budget, and a tenth a claim. */
export async function deployLargeFleet(sandbox: Sandbox, workloads: number): Promise<void> {
  const pod = { containers: realContainers() };
  // A namespace at a time, so that the kubelets' watch keeps up.
  for (let first = 0; first < workloads; first += PER_NAMESPACE) {
    const names = Array.from({ length: Math.min(PER_NAMESPACE, workloads) }, (_, index) => `app-${first + index}`);
    await sandbox.deploy(namespaceOf(first), [
      names.map((name, index) =>
        deployment(name, { replicas: REPLICAS, pod, claim: index % 10 === 1 ? name : undefined }),
      ),
      names.filter((_, index) => index % 10 === 0).map((name) => budget(name, { maxUnavailable: 1 })),
      names.filter((_, index) => index % 10 === 1).map((name) => claim(name, "ReadWriteMany")),
    ]);
  }
}
