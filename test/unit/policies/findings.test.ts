import { expect, test } from "vitest";
import { Findings } from "../../../sdk/policies/trial/findings.ts";
import { event } from "./fixtures.ts";

const WEB = { workload: "shop/Deployment/web" };
const FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount/";
const rule = { section: "file", by: "dir", target: FOLDER, recursive: true, action: "Block", field: "f", policy: "p" };
const restriction: any = { blocking: [rule], confined: [], after: [rule] };

// The first is as a real agent reported it.
const reads = ["..2026_12_29_04_30_26.2915716982", "..2027_01_02_10_00_00.17"].map((version) =>
  event("File", `${FOLDER}${version}/token`),
);

test("a mounted file is one hit, whose accept entry outlasts the pod and the file's updates", () => {
  const trial = new Findings([]);
  for (const read of reads) trial.see(WEB, [restriction], read);
  const { hits } = trial.summary;
  expect(hits).toMatchObject([{ resource: `${FOLDER}*/token`, count: 2 }]);

  const next = new Findings(hits.map(({ workload, program, resource }) => ({ workload, program, resource })));
  next.see(WEB, [restriction], event("File", `${FOLDER}..2027_03_04_05_06_07.8/token`));
  expect(next.hasHits).toBe(false);
  next.see(WEB, [restriction], event("File", `${FOLDER}..2027_03_04_05_06_07.8/ca.crt`));
  expect(next.hasHits).toBe(true);
});
