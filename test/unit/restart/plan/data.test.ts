// Which data goes with a pod, and what the plan does about it.
import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { storageLost } from "../../../../sdk/restart/plan/data.ts";
import { readManifests } from "../../../sandbox/manifests.ts";
import { Simulation } from "../../../simulation/index.ts";
import { lacksSharedManifests, sharedManifest } from "../../../support/shared.ts";
import { after, ALL_KINDS, outcomes, touched } from "../fleets.ts";
import { Scene } from "./scene.ts";

function mounted(
  name,
  mountPath,
  { source = { emptyDir: {} } as object, readOnly = false, init = undefined, ...container }: any = {},
) {
  const mount = { name, mountPath };
  return {
    initContainers: init && [{ name: "init", volumeMounts: [mount], ...init }],
    containers: [{ name: "app", image: "app:1", volumeMounts: [{ ...mount, readOnly }], ...container }],
    volumes: [{ name, ...source }],
  };
}

const verdictsOn = (spec) => Object.entries(storageLost(spec)).flatMap(([verdict, names]) => names.map(() => verdict));
const DATABASE = mounted("files", "/var/lib/mysql");

// prettier-ignore
test.each([
  ["data", "redis-data", "/data"],
  ["data", "cache", "/var/lib/mysql"],
  ["data", "vol", "/var/lib/postgresql/data/pgdata"],
  ["data", "vol", "/data/configdb"],
  ["data", "vol", "/var/lib/anything"],
  ["data", "vol", "/var/spool/postfix"],
  ["data", "vol", "/usr/share/nginx/html/uploads"],
  ["data", "home", "/var/jenkins_home"],
  ["data", "logs", "/tmp/kafka-logs"],
  ["data", "vol", "/tmp/zookeeper"],
  ["data", "queue", "/srv/app"],
  ["data", "cache", "/data", { image: "redis:8" }],
  ["data", "work", "/work", { image: "quay.io/coreos/etcd:v3.6" }],
  ["data", "tmp", "/tmp", { env: [{ name: "PGDATA", value: "/tmp/pg" }] }],
  ["data", "scratch", "/scratch", { args: ["--data-dir", "/scratch/member"] }],
  ["data", "data", "/data", { init: {} }],
  ["data", "data", "/data", { source: { emptyDir: { medium: "Memory" } } }],
  ["data", "data", "/data", { source: { ephemeral: {} } }],
  ["data", "data", "/data", { source: { csi: { driver: "lvm.example.com" } } }],
  ["data", "vol", "/app/sqlite", { init: {} }],
  ["data", "html", "/var/www/html", { image: "wordpress:6" }],
  ["data", "home", "/home/jovyan"],
  ["data", "data", "/config"],
  ["unknown", "config", "/config"],
  ["unknown", "home", "/home/user"],
  ["scratch", "config", "/config", { init: {} }],
  ["scratch", "home", "/home/user", { securityContext: { readOnlyRootFilesystem: true } }],
  ["unknown", "workspace", "/workspace"],
  ["unknown", "vol", "/srv/app"],
  ["unknown", "vol", "/srv/app", { init: { command: ["chown", "1000", "/srv/app"] } }],
  ["unknown", "vol", "/srv/app", { readOnly: true, init: { restartPolicy: "Always" } }],
  ["unknown", "vol", "", { volumeMounts: [], volumeDevices: [{ name: "vol" }], source: { ephemeral: {} } }],
  ["scratch", "data", "/tmp"],
  ["scratch", "data", "/var/cache/nginx"],
  ["scratch", "vol", "/var/lib/nginx"],
  ["scratch", "vol", "/var/run/postgresql"],
  ["scratch", "vol", "/var/log/mysql"],
  ["scratch", "vol", "/data/cache"],
  ["scratch", "vol", "/dev/shm"],
  ["scratch", "cache", "/data"],
  ["scratch", "istio-data", "/var/lib/istio/data"],
  ["scratch", "html", "/usr/share/nginx/html"],
  ["scratch", "shared-data", "/usr/share/nginx/html", { init: {} }],
  ["scratch", "vol", "/srv/app", { init: {} }],
  ["scratch", "data", "/data", { readOnly: true, init: {} }],
  ["scratch", "vol", "/srv/app", { source: { emptyDir: { medium: "Memory" } } }],
  ["scratch", "vol", "/scratch", { source: { ephemeral: {} } }],
  ["scratch", "tmp", "/tmp", { image: "redis:8", args: ["--data-dir=/tmpfiles"] }],
])("%s: a volume %s at %s %j", (verdict, name, path, options?: object) => {
  expect(verdictsOn(mounted(name, path, options))).toEqual([verdict]);
});

test.each([
  ["a claim", { persistentVolumeClaim: { claimName: "data" } }],
  ["a share that a driver mounts", { csi: { driver: "file.csi.azure.com" } }],
])("%s outlasts its pod", (_, source) => {
  expect(verdictsOn(mounted("data", "/var/lib/mysql", { source, image: "mysql:8" }))).toEqual([]);
});

test.each([
  [{ image: "postgres:17" }, true],
  [{ image: "registry.test:5000/mysql/mysql-server@sha256:ab", args: ["--skip-log-bin"] }, true],
  [{ image: "postgres:17", volumeMounts: [{ name: "from-a-claim-template", mountPath: "/pg" }] }, false],
  [{ image: "postgres:17", volumeMounts: [{ name: "a-claim", mountPath: "/backup" }] }, true],
  [{ image: "postgres:17", volumeMounts: [{ name: "a-claim", mountPath: "/docker-entrypoint-initdb.d" }] }, true],
  [{ image: "mysql:8", args: ["--datadir=/backup/a"], volumeMounts: [{ name: "a", mountPath: "/backup" }] }, false],
  [{ image: "postgres:17", command: ["sleep", "infinity"] }, false],
  [{ image: "postgres-exporter:1" }, false],
  [{ image: "redis:8" }, false],
])("a container %j keeps a database in its own files: %s", (container, does) => {
  const { data } = storageLost({ containers: [{ name: "app", ...container }] });
  expect(data).toEqual(does ? ["container app itself"] : []);
});

test.each([
  ["a database that may go elsewhere", "/srv", "/var/lib/mysql", {}, /^data-loss: .*host path .srv, stays behind.* b;/],
  ["one that is pinned", "/srv", "/var/lib/mysql", { nodeSelector: { "kubernetes.io/hostname": "a" } }, /^evict$/],
  ["logs", "/srv", "/var/log", {}, /^evict$/],
  ["the node's own files", "/var/lib/docker", "/var/lib/docker", {}, /^evict$/],
])("a host path with %s", (_, path, mountPath, pin, verdict) => {
  const spec = { ...mounted("files", mountPath, { source: { hostPath: { path } } }), ...pin };
  expect(new Scene({ a: "9", b: "9" }).add("web", ["a", "a"], { spec }).verdict("web")).toMatch(verdict);
});

test("the data of a custom resource's pod is seen, although it has no template", () => {
  const ownerReferences = [{ apiVersion: "example.com/v1", kind: "Cluster", name: "db", uid: "db", controller: true }];
  const scene = new Scene({ a: "9" }).add("pods", ["a", "a"], { spec: DATABASE, metadata: { ownerReferences } });
  expect(scene.verdict("db", { allowOperatorOwned: ["*/*"] })).toMatch(/^data-loss: .*emptyDir files/);
});

describe("a run", () => {
  test.each([
    ["evicted", { replicas: 2 }],
    ["surged", { replicas: 1 }],
    ["a StatefulSet", { kind: "StatefulSet" as const }],
  ])(
    "leaves a database that would be %s until allowDataLoss names it, and restarts scratch space",
    async (_, shape) => {
      const sim = new Simulation().add(
        { name: "db", ...shape, podSpec: DATABASE },
        { name: "web", podSpec: mounted("tmp", "/tmp") },
      );
      const policy = { ...ALL_KINDS, allowDowntime: ["*/*"] };
      const report = await sim.run(policy);
      expect(outcomes(report)).toEqual({ db: "skipped: data-loss", web: "restarted" });
      expect(report.workloads.at(-1).detail).toMatch(/emptyDir files.*add "apps.db" to allowDataLoss/);
      expect(touched(sim)).toEqual(["web"]);
      const again = await sim.run({ ...policy, allowDataLoss: ["apps/db"] });
      expect(outcomes(again)).toEqual({ db: "restarted", web: "current" });
    },
  );

  test("sees data that a workload has gained since the plan", async () => {
    const sim = new Simulation().add({ name: "first", replicas: 1 }, { name: "later" });
    after(sim, 15, () => {
      sim.webhook.up = false;
      sim.edit("Deployment", "apps/later", { spec: { template: { spec: DATABASE } } });
    });
    expect(outcomes(await sim.run())).toEqual({ first: "restarted", later: "skipped: data-loss" });
  });
});

test.skipIf(lacksSharedManifests)(
  "of the public applications, only the two Redis servers keep data in their pods",
  async () => {
    const files = readdirSync(sharedManifest("apps")).map((file) => readManifests(sharedManifest(`apps/${file}`)));
    const workloads = (await Promise.all(files)).flat().filter(({ spec }) => spec?.template);
    const verdicts = workloads.flatMap(({ metadata, spec }) =>
      verdictsOn(spec.template.spec).map((verdict) => [metadata.name, verdict]),
    );
    expect(verdicts.filter(([, verdict]) => verdict !== "scratch")).toEqual([
      ["argocd-redis-ha-server", "data"],
      ["redis-cart", "data"],
    ]);
    expect(verdicts.length).toBeGreaterThan(15);
  },
);
