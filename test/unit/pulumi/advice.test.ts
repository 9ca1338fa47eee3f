import { expect, test } from "vitest";
import { asWritten } from "../../../components/lifecycle/restart/advice.ts";

const urn = (parents: string) => `urn:pulumi:dev::shop::${parents}kubearmor:index:StagedRestart$Restart::armor`;
const KUBEARMOR = urn("kubearmor:index:KubeArmor$");

test.each([
  ['add "shop/exclude" to `exclude`', 'add "shop/exclude" to `restart.exclude`'],
  ["It is named in `exclude`; take", "It is named in `restart.exclude` or `injection.exempt`; take"],
  ['set statefulSets: "restart"', 'set restart.statefulSets: "restart"'],
  ['add "a/b" to allowDowntime, or stopFirst.', 'add "a/b" to restart.allowDowntime, or restart.stopFirst.'],
  ["gates[1] is closed; see preflight.image", "restart.gates[1] is closed; see restart.preflight.image"],
  [
    "every stage through canary; change through to approve",
    "every stage through canary; change restart.through to approve",
  ],
  ["No preflight Job ran in preflight. Pod triggers-0 of shop/gates is halfway through", undefined],
])("under KubeArmor, %j names the argument as it is written there", (text, reworded = text) => {
  expect(asWritten(KUBEARMOR, text)).toBe(reworded);
  expect(asWritten(KUBEARMOR, reworded)).toBe(reworded);
  expect(asWritten(urn(""), text)).toBe(text);
});
