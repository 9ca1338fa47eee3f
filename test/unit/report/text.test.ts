import { expect, test } from "vitest";
import { formatPlan } from "../../../sdk/report/plan-text.ts";
import { formatProgress } from "../../../sdk/report/progress-line.ts";
import { formatStatus } from "../../../sdk/report/status-text.ts";
import { reportFullOf, reportOf, workload } from "./views.ts";

const timeline = { spans: [], budgets: [] };
const cart = workload("cart", { stage: "canary", method: "surge", pods: 1 });
const frontend = workload("frontend", { stage: "stateless", method: "evict", pods: 3, notes: ["Its cache is lost."] });
const db = workload("db", { kind: "StatefulSet", outcome: "skipped", reason: "needs-downtime", detail: "Allow it." });
const ads = workload("ads", { outcome: "current" });

test("a plan gives its stages in order, then what is skipped and why, then its notes", () => {
  const report = reportOf([frontend, db, cart, ads], { estimatedSeconds: 200, notes: ["Nodes are assumed."] });
  expect(formatPlan(report)).toBe(`2 workloads (4 pods) to restart, in about 3m20s.
In all: 2 planned, 1 skipped, 1 current.

Stage 1, canary: 1 workload, 1 pod: 1 by surge
  shop/Deployment/cart  surge  1 pod

Stage 2, stateless: 1 workload, 3 pods: 1 by evict
  shop/Deployment/frontend  evict  3 pods
    Its cache is lost.

Skipped, needs-downtime: 1 workload
  shop/StatefulSet/db
    Allow it.

Note: Nodes are assumed.`);
});

test("a large fleet's plan is a summary that keeps every stage, every reason and the notes, unless asked for in full", () => {
  const many = (model, count) =>
    Array.from({ length: count }, (_, index) => ({ ...model, name: `${model.name}-${index}`, notes: undefined }));
  const report = reportOf([cart, ...many(frontend, 1200), frontend, ...many(db, 300), { ...db, reason: "paused" }]);
  const summary = formatPlan(report);
  expect(summary.split("\n").length).toBeLessThan(35);
  for (const part of ["1,201 workloads, 3,603 pods", "needs-downtime: 300", "paused: 1", "cache is lost", "297 more"]) {
    expect(summary).toContain(part);
  }
  expect(summary).toContain("`pulumi-kubearmor plan` lists every workload");
  expect(formatPlan(report, { full: true }).match(/^ {2}shop\//gm)).toHaveLength(report.workloads.length);
});

test("the plan after a halt promises no stage", () => {
  const text = formatPlan(reportOf([cart], { state: "halted", reason: "workload-failed", idle: true }));
  expect(text).toContain("Nothing will be restarted: the last run is halted (workload-failed).");
  expect(text).toContain("shop/Deployment/cart");
  expect(text).not.toContain("Stage");
});

test("an empty plan says so", () => {
  expect(formatPlan(reportOf([]))).toBe("Nothing to restart.\nIn all: no workloads in scope.");
});

test("a status has the coverage, a row for each workload, and the cause of each gap", () => {
  const failed = {
    ...frontend,
    outcome: "failed",
    reason: "crashed",
    rolledBack: true,
    detail: "It crashed.",
  } as const;
  const report = reportOf([failed, db, { ...cart, outcome: "restarted" }, ads], {
    state: "halted",
    reason: "workload-failed",
    detail: "One workload failed.",
  });
  expect(formatStatus({ report, timeline }, { run: "shop/prod/armor", until: { confined: true } }))
    .toBe(`Run: shop/prod/armor
The run is halted (workload-failed).
One workload failed.
Coverage: 2 of 4 workloads confined (50%).
In all: 1 restarted, 1 failed, 1 skipped, 1 current.

WORKLOAD                  STAGE      METHOD  OUTCOME    REASON
shop/Deployment/cart      canary     surge   restarted
shop/Deployment/frontend  stateless  evict   failed     crashed
shop/Deployment/ads       -          -       current
shop/StatefulSet/db       -          -       skipped    needs-downtime

Failed, crashed: 1 workload
  shop/Deployment/frontend (rolled back)
    It crashed.

Skipped, needs-downtime: 1 workload
  shop/StatefulSet/db
    Allow it.`);
});

test("coverage is never rounded up to 100%", () => {
  const report = reportOf([...Array(999).fill(ads), db]);
  expect(formatStatus({ report, timeline }, { run: "mesh" })).toContain("999 of 1,000 workloads current (99%).");
});

test.each([
  [{ done: 0, total: 0, waitingFor: "the preflight Job" }, "getting ready, waiting for the preflight Job"],
  [{ done: 0, total: 3 }, "0 of 3 done"],
  [{ done: 3, total: 3, stage: "daemons", secondsLeft: 0 }, "daemons: 3 of 3 done"],
  [
    { done: 12, total: 1200, stage: "stateless", secondsLeft: 199.2, waitingFor: "budget shop/web" },
    "stateless: 12 of 1,200 done, about 3m20s left, waiting for budget shop/web",
  ],
])("progress %j is one line", (progress, expected) => {
  expect(formatProgress(progress)).toBe(expected);
});

test("text from a cluster can neither steer the terminal nor add a line", () => {
  const formats = [
    (text) => formatPlan(reportFullOf(text)),
    (text) => formatStatus({ report: reportFullOf(text), timeline, runningAs: text }, { run: text }),
    (text) => formatProgress({ done: 0, total: 1, stage: text, waitingFor: text }),
  ];
  for (const format of formats) {
    expect(format("a\u001b[2J\u001b]0;title\u0007b\r\nc\u0008\u0085d\u202ee")).toBe(format("ab c d e"));
  }
});
