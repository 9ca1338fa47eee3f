import { isCalled } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import { type Webhook, webhooksOf } from "../admission/webhook.ts";
import type { Inventory } from "../inventory.ts";
import { type Context, listed, type Violation, violationIf } from "../rule.ts";
import { MUTATING, type Subject, VALIDATING } from "../subject.ts";
import { and, isKnown, type Truth, when } from "../truth.ts";
import { caught, exclusion, webhookRule } from "./caught.ts";
import { leaderLeaseProbes, type Probe, recoveryProbes } from "./critical-requests.ts";

/** In seconds. A leader gives up on one renewal after RENEWAL. */
const LEASE_LIMIT = 3;
const RENEWAL = 5;
const LONG = 15;

function tooSlow(webhook: Webhook, limit: number, probes: () => Probe[], why: string): Violation[] {
  const { timeoutSeconds } = webhook;
  const slow = when(timeoutSeconds, (seconds) => seconds > limit);
  const hit = slow !== false && caught(probes(), (request) => isCalled(webhook, request));
  if (!hit) return [];
  const wait = isKnown(timeoutSeconds) ? `${timeoutSeconds} s` : "its timeout";
  const message =
    `A backend that hangs holds ${hit.example} for ${wait}, even under failurePolicy: Ignore. ${why}, and then ` +
    `${hit.harm}. To fix it, set timeoutSeconds: ${limit} or less; or ${exclusion(hit.requests)}.`;
  return violationIf(and(slow, hit.truth), { severity: "block", message });
}

interface Wait {
  webhook: Webhook;
  label: string;
  seconds: number;
  called: Truth;
}

/** The webhooks on a request that are each quick enough alone. Of two copies of a configuration, one is applied. */
function shortWaits(request: Request, own: Subject, inventory: Inventory): Wait[] {
  const configurations = new Map([...inventory.of(MUTATING, VALIDATING), own].map((subject) => [subject.id, subject]));
  return [...configurations.values()].flatMap((configuration) =>
    webhooksOf(configuration).flatMap((webhook) => {
      const seconds = webhook.timeoutSeconds;
      if (!isKnown(seconds) || seconds > LEASE_LIMIT) return [];
      const called = isCalled(webhook, request);
      return called === false ? [] : [{ webhook, label: `${webhook.name} of ${configuration.name}`, seconds, called }];
    }),
  );
}

/** Mutators run one after another, and then all validators at once. */
function longestChain(waits: Wait[]): Wait[] {
  const validators = waits.filter(({ webhook }) => !webhook.mutating).sort((a, b) => b.seconds - a.seconds);
  return [...waits.filter(({ webhook }) => webhook.mutating), ...validators.slice(0, 1)];
}

const total = (chain: Wait[]): number => chain.reduce((sum, { seconds }) => sum + seconds, 0);

function slowTogether(webhook: Webhook, configuration: Subject, context: Context): Violation[] {
  const violations = leaderLeaseProbes(context).flatMap(({ request, harm }) => {
    if (isCalled(webhook, request) === false) return [];
    // A validator is judged as though it were the slowest, so that each one that is too slow is named.
    const waits = shortWaits(request, configuration, context.inventory).filter(
      (wait) => webhook.mutating || wait.webhook.mutating || wait.webhook === webhook,
    );
    const chain = [waits.filter(({ called }) => called === true), waits]
      .map(longestChain)
      .find((chain) => total(chain) >= RENEWAL && chain.some((wait) => wait.webhook === webhook));
    if (!chain) return [];
    const message =
      `Backends that hang hold ${request.operation} leases in kube-system for ${total(chain)} s in all: ` +
      `${listed(chain.map(({ label, seconds }) => `${seconds} s for ${label}`))}. A leader gives up on a renewal after ` +
      `${RENEWAL} s, and then ${harm}. To fix it, lower timeoutSeconds until the sum is ${RENEWAL - 1} or less; or ` +
      `${exclusion([request])}.`;
    return violationIf(and(...chain.map(({ called }) => called)), { severity: "block", message });
  });
  return violations.sort((a, b) => a.severity.localeCompare(b.severity)).slice(0, 1);
}

export const leaseTimeout = webhookRule(
  {
    id: "lease-timeout",
    severity: "block",
    needs: "stack",
    summary: "Webhooks must not be able to hold up the control plane's leader election.",
  },
  (webhook, context, configuration) => {
    const why = `A leader gives up on a renewal after ${RENEWAL} s, all webhooks included`;
    const alone = tooSlow(webhook, LEASE_LIMIT, () => leaderLeaseProbes(context), why);
    return alone.length > 0 ? alone : slowTogether(webhook, configuration, context);
  },
);

export const longTimeout = webhookRule(
  {
    id: "long-timeout",
    severity: "block",
    needs: "stack",
    summary: `A webhook must not be able to hold the requests by which a cluster recovers for over ${LONG} s.`,
    settings: ["criticalNamespaces"],
  },
  (webhook, context) =>
    tooSlow(webhook, LONG, () => recoveryProbes(context), "Clients give up after 30 s and the API server after 34 s"),
);
