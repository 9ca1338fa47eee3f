import type { Fix } from "../../model/finding.ts";
import { isCalled } from "../admission/match.ts";
import { describeRequest } from "../admission/request.ts";
import type { Webhook } from "../admission/webhook.ts";
import { setField, spare } from "../fixes/edits.ts";
import { type Context, type Violation, violationIf } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { and, isKnown, preferCertain, when } from "../truth.ts";
import { caught, exclusion, webhookRule } from "./caught.ts";
import {
  fixedRecoveryProbes,
  leaderLeaseProbes,
  type Probe,
  recoveryProbes,
  SYSTEM_POD_HARM,
  systemPods,
} from "./critical-requests.ts";
import { amongPeers, type Peer } from "./peers.ts";
import { slowPodRequests } from "./slow-pods.ts";
import { type Overrun, overruns } from "./waits.ts";

/** In seconds, a webhook's longest timeout: on the leaders' Leases, and on any request that recovery needs. */
const LEASE_LIMIT = 3;
const RECOVERY_LIMIT = 15;
/** In seconds, when a leader gives up on renewing its Lease, and when the API server gives up on a write. */
const RENEWAL_DEADLINE = 5;
const WRITE_DEADLINE = 34;

const lowerTimeout = ({ field }: Webhook, seconds: number): Fix => setField(field, "timeoutSeconds", seconds, true);

function tooSlow(
  webhook: Webhook,
  limit: number,
  probes: () => Probe[],
  outcome: (harm: string) => string,
): Violation[] {
  const { timeoutSeconds } = webhook;
  const slow = when(timeoutSeconds, (seconds) => seconds > limit);
  const hit = slow !== false && caught(probes(), (request) => isCalled(webhook, request));
  if (!hit) return [];
  const wait = isKnown(timeoutSeconds) ? `${timeoutSeconds} s` : "its timeout";
  const message =
    `A backend that hangs holds ${hit.example} for ${wait}, even under failurePolicy: Ignore. ${outcome(hit.harm)}. ` +
    `To fix it, set timeoutSeconds: ${limit} or less; or ${exclusion(hit.requests)}.`;
  return violationIf(and(slow, hit.truth), { severity: "block", message, fix: lowerTimeout(webhook, limit) });
}

/** A limit on the time for which all webhooks together may hold some requests. */
interface Deadline {
  seconds: number;
  /** Who gives up then, as a clause. */
  reason: string;
  probes(context: Context, peers: Peer[]): Probe[];
  /** False for a webhook that another finding covers. */
  counts(webhook: Webhook): boolean;
}

const LEADERSHIP: Deadline = {
  seconds: RENEWAL_DEADLINE,
  reason: "A leader gives up on a renewal",
  probes: leaderLeaseProbes,
  counts: ({ timeoutSeconds }) => isKnown(timeoutSeconds) && timeoutSeconds <= LEASE_LIMIT,
};

const ANY_WRITE: Deadline = {
  seconds: WRITE_DEADLINE,
  reason: "The API server gives up on a write",
  probes: (context, peers) => [
    ...systemPods(context)
      .flatMap((pods) => slowPodRequests(pods, peers, WRITE_DEADLINE))
      .map((request) => ({ request, harm: SYSTEM_POD_HARM })),
    ...fixedRecoveryProbes(context),
  ],
  counts: ({ failsClosed }) => failsClosed !== true,
};

type Held = Probe & Overrun;

function heldRequests(deadline: Deadline, webhook: Webhook, configuration: Subject, context: Context): Held[] {
  const key = [deadline.reason, ...(context.settings.criticalNamespaces ?? [])];
  const all = amongPeers(configuration, context.inventory, key, (peers) => {
    const counted = peers.filter((peer) => deadline.counts(peer.webhook));
    return deadline
      .probes(context, counted)
      .map((probe) => ({ probe, by: overruns(counted, probe.request, deadline.seconds) }));
  });
  const held = all.flatMap(({ probe, by }) => {
    const overrun = by.get(webhook);
    return overrun ? [{ ...probe, ...overrun }] : [];
  });
  return preferCertain(held);
}

function slowTogether(deadline: Deadline, webhook: Webhook, configuration: Subject, context: Context): Violation[] {
  const held = heldRequests(deadline, webhook, configuration, context);
  const [worst] = held.toSorted((a, b) => a.cap - b.cap);
  if (!worst) return [];
  const { request, harm, total, terms, cap, truth } = worst;
  const slowest = held.filter((other) => other.cap === cap).map((other) => other.request);
  const lower = `lower timeoutSeconds until the sum is ${deadline.seconds - 1} or less, as it is with none above ${cap}; or `;
  const message =
    `Backends that hang hold ${describeRequest(request)} for ${total} s in all: ${terms()}. ${deadline.reason} after ` +
    `${deadline.seconds} s, even under failurePolicy: Ignore, and then ${harm}. ` +
    `To fix it, ${cap > 0 ? lower : ""}${exclusion(slowest)}.`;
  const above = when(webhook.timeoutSeconds, (seconds) => seconds > cap) === true;
  const fix = cap > 0 ? lowerTimeout(webhook, cap) : spare(webhook, slowest);
  return violationIf(truth, { severity: "block", message, ...(above && { fix }) });
}

export const leaseTimeout = webhookRule(
  {
    id: "lease-timeout",
    severity: "block",
    needs: "stack",
    summary: "Webhooks must not be able to hold up the control plane's leader election.",
    help:
      "A backend that hangs costs the controller manager and the scheduler their leadership. Lower " +
      "timeoutSeconds, or exclude kube-system.",
    repairable: true,
  },
  (webhook, context, configuration) => {
    const outcome = (harm: string): string =>
      `${LEADERSHIP.reason} after ${RENEWAL_DEADLINE} s, all webhooks included, and then ${harm}`;
    const alone = tooSlow(webhook, LEASE_LIMIT, () => leaderLeaseProbes(context), outcome);
    return alone.length > 0 ? alone : slowTogether(LEADERSHIP, webhook, configuration, context);
  },
);

export const longTimeout = webhookRule(
  {
    id: "long-timeout",
    severity: "block",
    needs: "stack",
    summary: `A webhook must not be able to hold the requests by which a cluster recovers for over ${RECOVERY_LIMIT} s.`,
    help:
      "A backend that hangs slows each step of a recovery by the whole timeout, and clients that wait less get " +
      "errors. Lower timeoutSeconds.",
    settings: ["criticalNamespaces"],
    repairable: true,
  },
  (webhook, context) =>
    tooSlow(
      webhook,
      RECOVERY_LIMIT,
      () => recoveryProbes(context, webhook),
      () =>
        "Under Ignore the request then goes through, so recovery is slowed by that much at each such step, and a " +
        "client that does not wait so long gets an error",
    ),
);

export const timeoutSum = webhookRule(
  {
    id: "timeout-sum",
    severity: "block",
    needs: "stack",
    summary: `Webhooks together must not be able to use up the ${WRITE_DEADLINE} s that a request by which a cluster recovers has.`,
    help:
      `Mutators run one after another and then the validators, and the API server gives up after ${WRITE_DEADLINE} s. If the ` +
      "backends hang, the request fails although each webhook fails open. Lower timeoutSeconds, or exclude the system namespaces.",
    settings: ["criticalNamespaces"],
    repairable: true,
  },
  (webhook, context, configuration) => slowTogether(ANY_WRITE, webhook, configuration, context),
);
