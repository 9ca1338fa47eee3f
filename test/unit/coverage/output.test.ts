import { expect, test } from "vitest";
import { readAcross } from "../../../sdk/kubearmor/coverage/clusters.ts";
import { summarise } from "../../../sdk/kubearmor/coverage/summary.ts";
import type { Coverage } from "../../../sdk/model/coverage.ts";
import { formatClusters } from "../../../sdk/report/clusters-text.ts";
import { formatCoverage } from "../../../sdk/report/coverage-text.ts";
import { formatClustersPage } from "../../../sdk/report/html/clusters-page.ts";
import { formatCoveragePage } from "../../../sdk/report/html/coverage-page.ts";
import { NO_APT } from "../policies/fixtures.ts";
import { type Scene, stored, uidOf, webIn } from "./scene.ts";

/** With `text` wherever the cluster's words end up. */
const fullOf = (text: string): Coverage => ({
  takenAt: "2026-06-01T12:00:00Z",
  cluster: { uid: "uid", name: text },
  headline: "Nothing is blocked.",
  nextSteps: [text],
  summary: {
    ...{ inScope: 1, protected: 0, percent: 0, blocking: 0, blockingPercent: 0 },
    levels: { unconfined: 1, confined: 0, audited: 0, blocking: 0, "least-privilege": 0 },
  },
  newPods: { confined: false, detail: text },
  nodes: [{ name: text, enforcer: text, agent: "up", kernelReports: true }],
  notes: [text],
  workloads: [
    {
      ...{ namespace: text, kind: text, name: text, reason: text, detail: text },
      ...{ inScope: true, protected: false, pods: 25, agentsUp: true, nodes: [text], enforcers: [text] },
      level: "unconfined",
      shortfalls: [{ reason: "refused", detail: text, pods: [{ name: text, node: text }] }],
      unprotectedPods: Array.from({ length: 25 }, (_, index) => ({
        name: `${text}-${index}`,
        node: text,
        reason: text,
      })),
      containers: [{ name: text, profiles: [text, null] }],
      policies: [{ kind: "KubeArmorPolicy", name: text }],
    },
  ],
});

test("the cluster's words stay text in the page and in the table", () => {
  const hostile = fullOf('<img src="x">\u001b[2J\u202e\nforged');
  expect(formatCoveragePage(hostile)).not.toContain("<img");
  for (const output of [formatCoveragePage(hostile), formatCoverage(hostile)]) {
    for (const mark of ["\u001b", "\u202e", "\nforged"]) expect(output).not.toContain(mark);
  }
});

test("the table names a workload's first pods, and the page all of them", () => {
  expect(formatCoverage(fullOf("web"))).toMatch(/web-19 on web: web\n +and 5 more/);
  expect(formatCoveragePage(fullOf("web"))).toContain("web-24 on web");
});

function coverageOf(scene: Scene): Coverage {
  const workloads = [webIn(scene)];
  return { ...fullOf("web"), ...summarise(workloads), workloads, newPods: { confined: true, detail: "" }, nodes: [] };
}

test("with every workload confined and no policy, both begin with nothing being blocked, and nothing is green", () => {
  const coverage = coverageOf({});
  expect(formatCoverage(coverage)).toMatch(
    /^Nothing is blocked\.\nLevels: 0 unconfined, 1 confined, .*\nNext: Give 1 workload a policy/,
  );
  const [, body] = formatCoveragePage(coverage).split("</header>");
  expect(body).toMatch(/^\s*<p class="headline warning">Nothing is blocked\.[^]*Give 1 workload a policy/);
  const isGreen = (scene: Scene) => /class="[^"]*complete/.test(formatCoveragePage(coverageOf(scene)));
  expect([isGreen({}), isGreen({ policies: [stored(NO_APT)] })]).toEqual([false, true]);
});

test("both name the pods of a conflict, with the way out", () => {
  const coverage = coverageOf({ pods: [{}, {}], policies: [stored(NO_APT)], receipt: { conflicts: [uidOf(1)] } });
  expect(formatCoverage(coverage)).toMatch(/shop\/Job\/web +confined \(conflict\)/);
  for (const output of [formatCoverage(coverage), formatCoveragePage(coverage)]) {
    expect(output).toMatch(/a profile of its own\.[^]*web-1 on aa/);
    expect(output).not.toContain("web-0 on");
  }
});

/** A context that `clusters` lacks cannot be read. */
const across = (contexts: string[], clusters: Record<string, Coverage>) =>
  readAcross(contexts, async (context) => clusters[context] ?? Promise.reject(new Error(`No way to ${context}.`)));

const blocking = { ...coverageOf({ policies: [stored(NO_APT)] }), cluster: { uid: "other" } };

test("several clusters are a row each, one that cannot be read says so, and each counts once", async () => {
  const result = await across(["eu", "gone", "us", "eu", "us-admin"], {
    ...{ eu: coverageOf({}), us: blocking, "us-admin": blocking },
  });
  expect(result).toMatchObject({ unread: ["gone"], summary: { inScope: 2, blockingPercent: 50 } });
  const lines = formatClusters(result).replace(/ +/g, " ").split("\n");
  expect(lines.slice(0, 8)).toEqual([
    "1 of 4 contexts cannot be read: gone.",
    "",
    expect.stringMatching(/^CONTEXT /),
    "eu 1 0 1 0 0 0 100% 0% 0/0 confined",
    "gone ? ? ? ? ? ? ? ? ? cannot be read",
    "us 1 0 0 0 1 0 100% 100% 0/0 confined",
    "us-admin 1 0 0 0 1 0 100% 100% 0/0 confined",
    "total of those read 2 0 1 0 1 0 100% 50%",
  ]);
  for (const output of [lines.join("\n"), formatClustersPage(result)]) {
    expect(output).toMatch(/No way to gone\.[^]*the same cluster as us,/);
  }
});

test("what is blocked is unknown, and not zero, in a cluster whose policies cannot be read", async () => {
  const blind = coverageOf({});
  delete blind.workloads[0]!.policies;
  const text = formatClusters(await across(["eu", "us"], { eu: blind, us: blocking })).replace(/ +/g, " ");
  expect(text).toContain("eu 1 0 ? ? ? ? 100% ? ");
  expect(text).toContain("total 2 0 ? ? ? ? 100% ?");
  expect(formatClusters(await across(["eu", "us"], {}))).not.toContain("total");
});

test("the page of several clusters has each one's sections under ids of their own, and their names stay text", async () => {
  const name = '<img src="x">\u001b[2J\nforged';
  const result = await across([name, "us", `${name}!`], { [name]: fullOf("web"), us: blocking });
  const page = formatClustersPage(result);
  const ids = [...page.matchAll(/ id="([^"]+)"/g)].map(([, id]) => id);
  expect(ids).toEqual(expect.arrayContaining(["cluster-0-in-scope", "cluster-1-in-scope", "cluster-2"]));
  expect(ids).toEqual([...new Set(ids)]);
  expect(page).not.toContain("<img");
  for (const mark of ["\u001b", "\nforged"]) expect(page + formatClusters(result)).not.toContain(mark);
});
