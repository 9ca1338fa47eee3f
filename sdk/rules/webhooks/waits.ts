import { plural } from "../../model/wording.ts";
import { isCalled } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import type { Webhook } from "../admission/webhook.ts";
import { listed } from "../rule.ts";
import { and, doubtAmong, isKnown, type Truth } from "../truth.ts";
import type { Peer } from "./peers.ts";

interface Wait extends Peer {
  seconds: number;
  called: Truth;
}

/** A request that is held for too long, by one webhook together with others. */
export interface Overrun {
  total: number;
  /** The sum, written out. */
  terms: () => string;
  truth: Truth;
  /** The longest timeout that every webhook on the request could keep. Zero if one second each is too much. */
  cap: number;
}

const MOST_NAMED = 8;

const sum = (waits: Wait[], cap = Infinity): number =>
  waits.reduce((total, { seconds }) => total + Math.min(seconds, cap), 0);
const term = ({ seconds, label }: Wait): string => `${seconds} s for ${label}`;

/** Mutators run one after another, and then all validators at once. */
function overrunsAmong(waits: Wait[], deadline: number): Map<Webhook, Overrun> {
  const mutators = waits.filter(({ webhook }) => webhook.mutating);
  const slowest = waits
    .filter(({ webhook }) => !webhook.mutating)
    .sort((a, b) => b.seconds - a.seconds)
    .slice(0, 1);
  const longest = [...mutators, ...slowest];
  if (sum(longest) < deadline) return new Map();
  let cap = 0;
  while (sum(longest, cap + 1) < deadline) cap++;
  const unnamed = mutators.slice(MOST_NAMED);
  const terms = mutators.slice(0, MOST_NAMED).map(term);
  if (unnamed.length > 0) terms.push(`${sum(unnamed)} s for ${plural(unnamed.length, "more mutator")}`);
  const [mutating, doubt] = [sum(mutators), doubtAmong(mutators.map(({ called }) => called))];
  return new Map(
    waits.flatMap((wait): [Webhook, Overrun][] => {
      // A validator is judged as though it were the slowest, so that each one that is too slow is named.
      const last = wait.webhook.mutating ? slowest : [wait];
      const total = mutating + sum(last);
      const truth = and(doubt ?? true, last[0]?.called ?? true);
      return total < deadline
        ? []
        : [[wait.webhook, { total, terms: () => listed([...terms, ...last.map(term)]), truth, cap }]];
    }),
  );
}

/** The webhooks whose waits on `request` add up to `deadline` seconds or more, if their backends hang. */
export function overruns(peers: Peer[], request: Request, deadline: number): Map<Webhook, Overrun> {
  const waits = peers.flatMap((peer): Wait[] => {
    const seconds = peer.webhook.timeoutSeconds;
    const called = isCalled(peer.webhook, request);
    return isKnown(seconds) && called !== false ? [{ ...peer, seconds, called }] : [];
  });
  const certain = waits.filter(({ called }) => called === true);
  const possible = certain.length < waits.length ? overrunsAmong(waits, deadline) : [];
  return new Map([...possible, ...overrunsAmong(certain, deadline)]);
}
