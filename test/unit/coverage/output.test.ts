import { expect, test } from "vitest";
import type { Coverage } from "../../../sdk/model/coverage.ts";
import { formatCoverage } from "../../../sdk/report/coverage-text.ts";
import { formatCoveragePage } from "../../../sdk/report/html/coverage-page.ts";

/** With `text` wherever the cluster's words end up. */
const fullOf = (text: string): Coverage => ({
  takenAt: "2026-06-01T12:00:00Z",
  cluster: { uid: "uid", name: text },
  summary: { inScope: 1, protected: 0, percent: 0 },
  newPods: { confined: false, detail: text },
  nodes: [{ name: text, enforcer: text, agent: "up", kernelReports: true }],
  notes: [text],
  workloads: [
    {
      ...{ namespace: text, kind: text, name: text, reason: text, detail: text },
      ...{ inScope: true, protected: false, pods: 25, agentsUp: true, nodes: [text], enforcers: [text] },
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
