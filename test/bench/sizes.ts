/** The small and the large input on which every feature is timed, through every interface. */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { stringify } from "yaml";
import { startScene } from "../e2e/policies/scene.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { temporaryDirectory } from "../support/processes.ts";
import { mixedFleet, objectsOf } from "./fleet.ts";

/** Numbers of workloads. */
export const sizesFor = (quick: boolean): number[] => (quick ? [10] : [10, 400]);

export const fleetOf = (workloads: number): object[] => objectsOf(mixedFleet(workloads, [0, 0]));

export async function deployFleet(sandbox: Sandbox, workloads: number): Promise<void> {
  await sandbox.apply(fleetOf(workloads));
  await sandbox.settled();
}

/** The fleet, confined on three AppArmor nodes with real sidecars. */
export async function confinedFleet(workloads: number) {
  const scene = await startScene({ nodes: 3, sidecar: true });
  await deployFleet(scene.sandbox, workloads);
  return scene;
}

/** A policy for every tenth workload, each of which blocks one program. */
export const policiesFor = (workloads: number, program: string) =>
  mixedFleet(workloads, [0, 0])
    .filter((_, index) => index % 10 === 0)
    .map(({ namespace, name }) => ({
      apiVersion: "security.kubearmor.com/v1",
      kind: "KubeArmorPolicy",
      metadata: { namespace, name: `${name}-no-${program}` },
      spec: {
        selector: { matchLabels: { app: name } },
        process: { matchPaths: [{ path: `/usr/bin/${program}` }] },
        action: "Block",
      },
    }));

/** Gives the path of a new YAML file. */
export function fileOf(objects: object[]): string {
  const file = path.join(temporaryDirectory("input"), "objects.yaml");
  writeFileSync(file, objects.map((object) => stringify(object)).join("---\n"));
  return file;
}
