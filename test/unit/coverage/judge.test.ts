import { expect, test } from "vitest";
import { judgeRunning, judgeStopped } from "../../../sdk/kubearmor/install/verify/judge.ts";
import { AgentNodes } from "../../../sdk/kubearmor/injection/nodes.ts";
import { gapsOf } from "../../../sdk/kubearmor/injection/protection.ts";
import { fleetOf } from "../policies/fixtures.ts";

const PROFILE = { "container.apparmor.security.beta.kubernetes.io/verify": "localhost/kubearmor-default-job-verify" };

const pod = (state: object, { ready = false, annotations = PROFILE as object, phase = "Running" } = {}): any => ({
  metadata: { name: "probe", uid: "1", annotations },
  spec: { nodeName: "aa", containers: [{ name: "verify" }] },
  status: {
    phase,
    conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
    containerStatuses: [{ name: "verify", restartCount: 0, state }],
  },
});
const ended = (exitCode: number, message?: string) => pod({ terminated: { exitCode, message, reason: "Error" } });
const verdict = (outcome: string, words: string) => ({ outcome, detail: expect.stringContaining(words) });

test.for([
  ["a Ready pod has been denied", pod({}, { ready: true }), "denied"],
  ["a profile that is not loaded yet is waited for", pod({ waiting: { reason: "CreateContainerError" } }), undefined],
  [
    "a pod without a profile fails",
    pod({}, { ready: true, annotations: {} }),
    verdict("failed", "no AppArmor profile"),
  ],
  ["a lost profile fails", ended(1, "lost-profile unconfined"), verdict("failed", 'calls it "unconfined"')],
  ["a program that keeps running fails", ended(1, "not-denied"), verdict("failed", "kept running")],
  ["a silent exit proves nothing", ended(0), verdict("unproven", "without an answer")],
  ["a traceback proves nothing", ended(1, "Traceback\nFileNotFoundError: bash\n"), verdict("unproven", "(FileNot")],
  ["a missing image is not waited for", pod({ waiting: { reason: "ErrImagePull" } }), verdict("unproven", "ErrImage")],
] as const)("%s", ([, subject, expected]) => {
  expect(judgeRunning(subject, gapsOf(subject, new AgentNodes(fleetOf({}))))).toEqual(expected);
});

test.for([
  ["passes if it heard the signal", ended(0, "stopped"), "passed"],
  ["fails if it lost its profile at the last moment", ended(1, "lost-profile unconfined"), "failed"],
  ["proves nothing if it had to be killed", ended(137), "unproven"],
  ["proves nothing if it had ended by itself", ended(0), "unproven"],
] as const)("a deleted pod %s", ([, subject, outcome]) => {
  expect(judgeStopped(subject).outcome).toBe(outcome);
});
