/** What the state of the throwaway pod shows. Only what the kernel was seen to do wrong is a failure. */
import { conditionOf, isFinished, isReady, isTerminating } from "../../../fleet/pod.ts";
import { formatDuration } from "../../../model/duration.ts";
import type { ContainerState, Pod } from "../../../model/kubernetes.ts";
import type { Proof } from "../../../model/verification.ts";
import { excerpt } from "../../../model/wording.ts";
import { type Gap, hasGap } from "../../injection/protection.ts";
import { CONTAINER } from "./objects.ts";
import { ANSWERS } from "./probe.ts";
import type { Timeouts } from "./timeouts.ts";

export type Verdict = Pick<Proof, "outcome" | "detail">;

/** What is being waited for. Each stage has its own timeout. */
export type Stage = "placing" | "starting" | "answering";

export const unproven = (detail: string): Verdict => ({ outcome: "unproven", detail });
const failed = (detail: string): Verdict => ({ outcome: "failed", detail });

const PASSED: Verdict = {
  outcome: "passed",
  detail: "A pod was denied the program that its policy blocks, stayed so, and stopped when it was deleted.",
};

const CANNOT_START = /^(?:ErrImage|ImagePullBackOff|InvalidImageName|CreateContainerConfigError|CrashLoopBackOff)/;

const stateOf = (pod: Pod | undefined): ContainerState | undefined =>
  pod?.status?.containerStatuses?.find(({ name }) => name === CONTAINER)?.state;

export function stageOf(pod: Pod | undefined): Stage {
  if (!pod?.spec.nodeName) return "placing";
  return pod.status?.phase === "Running" ? "answering" : "starting";
}

/** Before the pod is deleted: "denied" once it is Ready, a verdict if it never will be, else undefined. */
export function judgeRunning(pod: Pod, gaps: Gap[]): Verdict | "denied" | undefined {
  if (!pod.spec.nodeName) return undefined;
  if (hasGap(gaps, "no-profile", "opted-out")) {
    return failed(
      "A new pod was given no AppArmor profile. The webhook is missing, cannot be reached, or does not know the node.",
    );
  }
  const { waiting, terminated } = stateOf(pod) ?? {};
  if (terminated ?? isFinished(pod)) return judgeEnded(pod);
  if (isTerminating(pod)) return unproven("Somebody deleted the pod before it had answered.");
  if (CANNOT_START.test(waiting?.reason ?? "")) return unproven(`The pod cannot start: ${describeWaiting(pod)}.`);
  return isReady(pod) ? "denied" : undefined;
}

/** After the pod has been deleted and has gone, from its last state. */
export function judgeStopped(pod: Pod): Verdict {
  const ended = stateOf(pod)?.terminated;
  // A kubelet need not report the end of a container before its pod goes, nor its message.
  if (!ended || messageOf(pod).startsWith(ANSWERS.stopped) || ended.reason === "ContainerStatusUnknown") return PASSED;
  if (ended.exitCode !== 137) return judgeEnded(pod);
  return unproven("The pod was denied, but had to be killed: it did not get SIGTERM, or was too slow to answer it.");
}

function messageOf(pod: Pod): string {
  return stateOf(pod)?.terminated?.message ?? "";
}

function judgeEnded(pod: Pod): Verdict {
  const message = messageOf(pod);
  const [answer, ...rest] = message.split(" ");
  if (answer === ANSWERS.lostProfile) {
    return failed(
      `A pod that started under KubeArmor's profile lost it: the kernel calls it "${excerpt(rest.join(" "), 80)}". ` +
        "The agent unloads each profile that it updates, if it was installed by another tool or with agent.unsafeUnloadProfiles.",
    );
  }
  if (answer === ANSWERS.notDenied) {
    return failed(
      "A pod kept running the program that its policy blocks. The agent is not applying rules: see its log and " +
        "that of its container `labeller`, and check that it can reach the container runtime's socket.",
    );
  }
  // The cause of a traceback is in its last line.
  const cause = message.trim().split("\n").at(-1) || (pod.status?.message ?? stateOf(pod)?.terminated?.reason);
  return unproven(`The pod ended without an answer (${excerpt(cause ?? "no reason given")}).`);
}

export function overdue(stage: Stage, pod: Pod | undefined, timeouts: Timeouts): Verdict {
  const time = formatDuration(timeouts[stage]);
  if (!pod) return unproven(`The Job had no pod after ${time}; the events of its namespace say why.`);
  if (stage === "placing") {
    const why = conditionOf(pod, "PodScheduled")?.message ?? "no scheduler took it";
    return unproven(`The pod was not scheduled within ${time}: ${excerpt(why)}.`);
  }
  if (stage === "starting") return unproven(`The pod did not start within ${time}: ${describeWaiting(pod)}.`);
  return unproven(`The pod ran, but gave no answer within ${time}.`);
}

export function wouldNotStop({ stopping }: Timeouts, enforcer: Proof["enforcer"]): Verdict {
  const cause =
    enforcer === "apparmor"
      ? "Its profile probably takes no signal from the container runtime, as under AppArmor 4 without a rule for runc " +
        "or crun in /etc/apparmor.d/abstractions/base.d."
      : "See the kubelet's log.";
  return failed(`A confined pod was still there ${formatDuration(stopping)} after it was deleted. ${cause}`);
}

function describeWaiting(pod: Pod): string {
  const { reason, message } = stateOf(pod)?.waiting ?? {};
  return excerpt([reason ?? "its kubelet has said nothing", message].filter(Boolean).join(": "));
}
