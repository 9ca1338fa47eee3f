import { isCalled, matchesRules } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import type { Bits } from "../pods/pod-set.ts";
import { PLAIN_PODS, type Pod, POD_REQUESTS, type PodRequest } from "../pods/pod.ts";
import { isKnown, type Truth } from "../truth.ts";
import type { PodsIn } from "./critical-requests.ts";
import type { Peer } from "./peers.ts";

/** One webhook's share in the wait of some pods. */
interface Wait {
  mutating: boolean;
  seconds: number;
  pods: Bits;
}

/**
 * The most example pods for one kind of request. One shows the fault; more let a single audit name more of the
 * webhooks.
 */
const MOST_PODS = 8;
const EVERY_POD: Bits = -1n;

/** The pods that wait `deadline` seconds or more. Mutators run one after another, and then all validators at once. */
function heldTooLong(waits: Wait[], deadline: number): Bits {
  /** At index n, the pods that the mutators so far hold for n seconds or more. */
  let held = Array.from({ length: deadline + 1 }, (_, seconds) => (seconds === 0 ? EVERY_POD : 0n));
  const reaching = (total: number, { seconds, pods }: Wait): Bits => (held[Math.max(total - seconds, 0)] ?? 0n) & pods;
  for (const wait of waits.filter(({ mutating }) => mutating)) {
    held = held.map((bits, total) => (total === 0 ? bits : bits | reaching(total, wait)));
  }
  return waits
    .filter(({ mutating }) => !mutating)
    .reduce((bits, wait) => bits | reaching(deadline, wait), held[deadline] ?? 0n);
}

/** A few pods that are held too long, chosen so that each shows a webhook that the others do not. */
function examples({ pods }: PodsIn, waits: Wait[], deadline: number): Pod[] {
  const held = heldTooLong(waits, deadline);
  const found: Pod[] = [];
  let shown = 0n;
  for (const wait of waits) {
    if (found.length === MOST_PODS) break;
    if ((wait.pods & shown) !== 0n || (wait.pods & held) === 0n) continue;
    const { pod, members } = pods.first(wait.pods & held);
    found.push(pod);
    shown |= members;
  }
  return found;
}

function slowRequests(site: PodsIn, make: PodRequest, peers: Peer[], deadline: number): Request[] {
  const { namespace, pods } = site;
  const anyPod = make(PLAIN_PODS[0] as Pod, namespace);
  const calls = peers.flatMap(({ webhook }) => {
    const { mutating, timeoutSeconds: seconds } = webhook;
    if (!isKnown(seconds) || matchesRules(webhook, anyPod) === false) return [];
    const groups = pods
      .groups(webhook)
      .map(({ pod, members }) => ({ members, called: isCalled(webhook, make(pod, namespace)) }));
    return [{ mutating, seconds, groups }];
  });
  const examplesIf = (counts: (called: Truth) => boolean): Pod[] => {
    const waits = calls.map(({ groups, ...wait }) => ({
      ...wait,
      pods: groups.reduce((bits, { members, called }) => (counts(called) ? bits | members : bits), 0n),
    }));
    return examples(site, waits, deadline);
  };
  const doubtful = calls.some(({ groups }) => groups.some(({ called }) => !isKnown(called)));
  const found = [
    ...examplesIf((called) => called === true),
    ...(doubtful ? examplesIf((called) => called !== false) : []),
  ];
  return [...new Set(found)].map((pod) => make(pod, namespace));
}

/**
 * Requests on these pods that the webhooks together can hold for `deadline` seconds, if there are any. Each pod may
 * meet other webhooks, so the waits are added up for all pods at once.
 */
export function slowPodRequests(site: PodsIn, peers: Peer[], deadline: number): Request[] {
  return POD_REQUESTS.flatMap((make) => slowRequests(site, make, peers, deadline));
}
