/** A learnt list through its dry run and its stage, on simulated nodes. */
import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { readCoverage } from "../../../sdk/kubearmor/coverage/coverage.ts";
import { MINUTE } from "../../../sdk/model/duration.ts";
import { loadPolicies } from "../../../sdk/policies/files/load.ts";
import { sortOutLists } from "../../../sdk/policies/learn/enforced.ts";
import { readLists } from "../../../sdk/policies/learn/file.ts";
import { isServing, type WorkloadSpec } from "../../simulation/index.ts";
import { selects } from "../../simulation/selectors.ts";
import { job } from "../../support/workloads.ts";
import { container, shop, WEB, WEB_1, WEB_2, WEB_PROGRAMS } from "./scene.ts";

const NODES = ["node-1", "node-2", "node-3"];

async function learnt(web: Partial<WorkloadSpec> = {}) {
  const scene = shop(web, { [WEB_2]: { ...WEB, start: ["/usr/bin/jq"] }, "web:1": WEB });
  await scene.learnWhole();
  const { sim } = scene;
  return {
    ...scene,
    uids: (workload = "shop/web") => sim.pods(workload).map(({ metadata }) => metadata.uid),
    denied: () => sim.agents.denials.map(({ program }) => program),
    stored: () => sim.store.all("KubeArmorPolicy"),
  };
}

const sorted = (out: string) => sortOutLists(loadPolicies([out]).policies.map(({ policy }) => policy));

describe("what PolicySet makes of a file", () => {
  test("a whole list allows its programs, makes them read-only, and audits other images", async () => {
    const [{ workload, policies }] = sorted((await learnt()).out).lists;
    const [list, others] = policies.map(({ spec }): any => spec);
    expect([workload, list.action, others.action]).toEqual(["shop/Deployment/web", "Allow", "Audit"]);
    expect(list.file).toEqual({
      matchDirectories: [{ dir: "/", recursive: true }],
      matchPaths: WEB_PROGRAMS.map((path) => ({ path, readOnly: true, action: "Block" })),
    });
  });

  test("a list that is not whole is left out, with the reason", async () => {
    const { learn, out } = shop();
    await learn();
    const warning = expect.stringMatching(
      /^The list of shop\/Deployment\/web is not enforced: it is not whole. No start/,
    );
    expect(sorted(out)).toEqual({ others: [], lists: [], warnings: [warning] });
  });

  test.each([
    [
      "binds to no images",
      /\s+pulumi-kubearmor\/images: \w+/,
      "",
      /must have the workload's labels and pulumi-kubearmor\/images/,
    ],
    ["is past a limit", "/usr/bin/sort", "/usr/bin/g++", /AppArmor cannot be given the path \/usr\/bin\/g\+\+/],
    ...[
      "network: { matchProtocols: [{ protocol: udp, action: Block }] }",
      "capabilities: { matchCapabilities: [{ capability: chown }] }",
      "apparmor: deny /etc/** r,",
    ].map((rule) => [`also has ${rule}`, "  action: Allow\n", `  action: Allow\n  ${rule}\n`, /A dry run tries only/]),
    ["limits an entry to a source", "path: /usr/bin/sort,", "path: /usr/bin/sort, fromSource: [{ path: /x }],", /only/],
    ["allows fewer files", "dir: /,", "dir: /etc/,", /must allow every file/],
  ])("a list that was edited so that it %s is refused", async (_, from, to, message) => {
    const { edit, out } = await learnt();
    edit(from as string, to);
    expect(() => sorted(out)).toThrow(message);
  });
});

describe("a whole list", () => {
  test("is enforced after a restart that brings nothing new, and denies only what it lacks", async () => {
    const { sim, programs, enforce, uids, denied, pod, replacePod } = await learnt();
    const [before, others] = [uids(), uids("shop/api")];
    expect(await enforce()).toMatchObject({ state: "complete" });
    expect([uids().filter((uid) => before.includes(uid)), uids("shop/api")]).toEqual([[], others]);
    replacePod();
    sim.clock.advance(MINUTE);
    programs.run(sim.pods("shop/api")[0], "/usr/bin/apt");
    expect([denied(), sim.pods("shop/web").every(isServing), sim.store.all("ConfigMap")]).toEqual([[], true, []]);
    programs.run(pod(), "/usr/bin/apt");
    expect(denied()).toEqual(["/usr/bin/apt"]);
  });

  test("of a container that starts no program denies every one", async () => {
    const { sim, programs, enforce, learn, after } = shop();
    after(20, () => sim.store.delete(sim.pods("shop/api")[0]));
    await learn({ workloads: ["shop/api"] });
    expect(await enforce({ lists: { allowTags: ["shop/api"] } })).toMatchObject({ state: "complete" });
    programs.run(sim.pods("shop/api")[0], "/bin/sh");
    expect(sim.agents.denials).toMatchObject([{ program: "/bin/sh" }]);
  });

  test("does not hold a new image, which is audited instead", async () => {
    const { sim, enforce, deploy, denied, pod, stored } = await learnt();
    await enforce();
    const selecting = () => stored().flatMap((policy) => (selects(policy, pod()) ? [policy.spec.action] : []));
    const standing = async () => {
      const { workloads } = await sim.clock.until(readCoverage(sim.connect()));
      const { level, shortfalls } = workloads.find(({ name }) => name === "web")!;
      return [level, ...shortfalls.map(({ reason }) => reason)];
    };
    expect([selecting(), await standing()]).toEqual([["Allow"], ["least-privilege"]]);
    deploy(WEB_2);
    sim.clock.advance(5 * MINUTE);
    expect([pod().spec.containers[0].image, selecting(), denied()]).toEqual([WEB_2, ["Audit"], []]);
    expect(await standing()).toEqual(["audited", "other-images"]);
  });

  test("stays in its file until the list of a new image is whole", async () => {
    const { sim, learn, learnWhole, deploy, out, list } = await learnt();
    const before = sorted(out);
    deploy(WEB_2);
    sim.clock.advance(5 * MINUTE);
    const [{ file }] = (await learn()).workloads;
    expect([sorted(out), readLists(file)[0].facts.image]).toEqual([before, WEB_2]);
    await learnWhole();
    expect([list().facts, existsSync(file)]).toMatchObject([{ image: WEB_2, whole: true }, false]);
  });

  test("stays in force while it is learnt again, and what it denies is listed apart", async () => {
    const { programs, enforce, learn, after, pod, denied, list } = await learnt();
    await enforce();
    after(30, () => programs.run(pod(), "/usr/bin/apt"));
    await learn();
    expect([denied(), list().facts.leftOut]).toEqual([["/usr/bin/apt"], { "/usr/bin/apt": "denied" }]);
  });

  test("is reverted by a denial in its stage, with the line to add", async () => {
    const { sim, programs, enforce, pod, stored, after } = await learnt();
    const stop = sim.store.listen(
      "KubeArmorPolicy",
      () => (stop(), after(30, () => programs.run(pod(), "/usr/bin/rare"))),
    );
    const failure = (await enforce()).workloads.find(({ outcome }) => outcome === "failed");
    expect(failure).toMatchObject({ reason: "denied", rolledBack: true });
    expect(failure?.detail).toContain("- { path: /usr/bin/rare }");
    expect(stored()).toEqual([]);
  });
});

describe("a dry run", () => {
  test("of a CronJob waits for a run, and its list never passes for want of a pod", async () => {
    const { sim, learn, enforce, after } = shop({}, { [WEB_2]: { entry: "/usr/bin/dash", start: ["/usr/bin/tar"] } });
    const { spec } = job("backup", { container: { image: WEB_2, command: ["sh", "-c", "tar c ."] } });
    const metadata = { name: "backup", namespace: "shop" };
    sim.addObject({ apiVersion: "batch/v1", kind: "CronJob", metadata, spec: { jobTemplate: { spec } } });
    const runSoon = (name: string) => {
      after(20, () => sim.addObject({ apiVersion: "batch/v1", kind: "Job", metadata: { ...metadata, name }, spec }));
      after(25, () => sim.store.setStatus(sim.pods("shop/backup").at(-1), { phase: "Succeeded" }));
    };
    runSoon("first");
    await learn({ workloads: ["shop/backup"] });
    const detail = expect.stringContaining("No successful run was heard");
    expect(await enforce({ podTimeout: "1m" })).toMatchObject({ state: "paused", detail });
    runSoon("second");
    expect(await enforce({ podTimeout: "1m" })).toMatchObject({ state: "complete" });
  });

  test("that brings a new program denies nothing, and fails until the list has its line", async () => {
    const { programs, enforce, edit, uids, denied, stored } = await learnt();
    programs.images[WEB_1].stop = ["/usr/bin/sleep", "/usr/bin/sync"];
    await expect(enforce()).rejects.toThrow("Add under process.matchPaths: - { path: /usr/bin/sync }");
    const restarted = uids();
    await expect(enforce()).rejects.toThrow("/usr/bin/sync");
    expect([denied(), stored(), uids()]).toEqual([[], [], restarted]);
    edit("    matchPaths:\n", "    matchPaths:\n      - { path: /usr/bin/sync }\n");
    expect(await enforce()).toMatchObject({ state: "complete" });
  });

  test("fails on a write to a program that would be read-only, and overlooks a visitor", async () => {
    const { programs, enforce, after, pod } = await learnt();
    after(20, () => (programs.write(pod(), "/usr/bin/sort"), programs.write(pod(), "/var/log/x")));
    after(20, () => programs.exec(pod(), ["/usr/bin/bash", "/usr/bin/id"]));
    const message = await enforce().catch(String);
    expect(String(message).match(/\/usr\S+|\/var\S+/g)).toEqual(["/usr/bin/sort,"]);
  });

  test("waits for the consent that its restart needs", async () => {
    const { enforce, uids, stored } = await learnt({ kind: "StatefulSet" });
    const before = uids();
    const detail = expect.stringMatching(/may not be restarted.*rollout\.lists/);
    expect(await enforce()).toMatchObject({ state: "paused", reason: "dry-run", detail });
    expect([uids(), stored()]).toEqual([before, []]);
    expect(await enforce({ lists: { statefulSets: "restart" } })).toMatchObject({ state: "complete" });
  });

  test("does not pass on silence", async () => {
    const { sim, programs, enforce, stored } = await learnt();
    const overflow = () => (NODES.forEach((node) => programs.overflow(node)), sim.clock.after(20_000, overflow));
    overflow();
    expect(await enforce({ podTimeout: "2m" })).toMatchObject({ state: "paused", reason: "dry-run" });
    expect(stored()).toEqual([]);
  });

  test.each([
    ["the workload has moved on to another image", ({ deploy }: any) => deploy(WEB_2), /No pod runs the images/],
    [
      "its nodes have no audit log",
      ({ sim }: any) =>
        NODES.map((node) => sim.edit("Node", node, { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } })),
      /audit log cannot be heard/,
    ],
  ])("restarts and enforces nothing if %s", async (_, change, why) => {
    const scene = await learnt();
    change(scene);
    scene.sim.clock.advance(5 * MINUTE);
    const before = scene.uids();
    expect(await scene.enforce()).toMatchObject({ state: "paused", detail: expect.stringMatching(why) });
    expect([scene.uids(), scene.stored()]).toEqual([before, []]);
  });

  test("goes on after a kill at any of its writes", async () => {
    for (const killAtWrite of [2, 4, 6, 8]) {
      const { sim, enforce, denied } = await learnt();
      await enforce({}, Object.assign(sim.connect(), { killAtWrite }));
      const reports = [await enforce({ podTimeout: "2m" }), await enforce()];
      expect([reports.some((report) => report?.state === "complete"), denied()]).toEqual([true, []]);
    }
  });
});

describe("a list is refused", () => {
  test("whose image has only a tag, unless its workload is named", async () => {
    const { enforce } = await learnt({ podSpec: { containers: [container({ image: "web:1" })] } });
    await expect(enforce()).rejects.toThrow(
      /names web:1 by a tag.*add "shop\/Deployment\/web" to rollout.lists.allowTags/,
    );
    expect(await enforce({ lists: { allowTags: ["shop/web"] } })).toMatchObject({ state: "complete" });
  });

  test("that has not seen a start on an empty volume", async () => {
    const podSpec = {
      containers: [container({ volumeMounts: [{ name: "data", mountPath: "/data" }] })],
      volumes: [{ name: "data", hostPath: { path: "/srv" } }],
    };
    await expect((await learnt({ podSpec })).enforce()).rejects.toThrow(
      /volume data empty.*rollout.lists.allowUnexercised/,
    );
  });

  test("that would open every file to a container whose files are listed", async () => {
    const { sim, enforce } = await learnt();
    const fileList = (name: string, app: string) => ({
      ...{ apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", metadata: { name, namespace: "shop" } },
      spec: { selector: { matchLabels: { app } }, action: "Allow", file: { matchDirectories: [{ dir: "/srv/" }] } },
    });
    sim.addObject(fileList("of-api", "api"));
    sim.addObject(fileList("of-web", "web"));
    await expect(enforce()).rejects.toThrow("would lift the list of files in shop/of-web. ");
  });

  test("that would also select another workload", async () => {
    const { sim, enforce } = await learnt();
    sim.add({
      name: "worker",
      namespace: "shop",
      replicas: 0,
      labels: { app: "web" },
      podSpec: { containers: [container()] },
    });
    await expect(enforce()).rejects.toThrow("would also select shop/Deployment/worker");
  });
});
