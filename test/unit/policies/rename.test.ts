import { expect, test } from "vitest";
import { rollout } from "../../../components/lifecycle/rollout/rollout.ts";
import { NO_APT, podPolicy } from "./fixtures.ts";

const allowing = (name, ...paths) =>
  podPolicy({ action: "Allow", process: { matchPaths: paths.map((path) => ({ path })) } }, "shop", name);
const BEFORE = allowing("web", "/main", "/bin/sh");
const check = (policy) => rollout.check({ policies: [policy] } as any, { policies: [BEFORE] } as any, {} as any);

test("an Allow list cannot be renamed and narrowed at once", () => {
  expect(() => check(allowing("web-2", "/main"))).toThrow(/web is renamed and loses Allow rules.*in the next/);
});

test.each([
  ["narrowed", allowing("web", "/main")],
  ["renamed and widened", allowing("web-2", "/main", "/bin/sh", "/bin/ls")],
  ["replaced by a policy that allows nothing", podPolicy(NO_APT, "shop", "web-2")],
])("it can be %s", (_, policy) => {
  expect(check(policy).policies).toEqual([policy]);
});
