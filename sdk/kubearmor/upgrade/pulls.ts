/** The pulls of one run: each node's is made once, and ahead of its turn, so that no turn waits for a download. */
import { cached } from "../../model/cached.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { isOld } from "./agents.ts";
import type { Target } from "./plan.ts";
import { imagesToPull, type Pull, pullImage } from "./pull.ts";
import type { Setting } from "./setting.ts";

/** How many more begin each time that a turn takes one. They gather speed as the stages do. */
const GROWTH = 10;

export class Pulls {
  readonly #setting: Setting;
  readonly #pulls = new Map<string, Promise<Pull>>();
  /** By pool: the nodes that will come, last first, and those whose pull has begun ahead of their turn. */
  #queues = new Map<string, Target[]>();
  readonly #ahead = new Map<string, Set<string>>();
  /** By pool and by group. */
  readonly #pulledIn = new Set<string>();
  readonly #failures = new Map<string, number>();

  constructor(setting: Setting) {
    this.#setting = setting;
  }

  /** The nodes in the order of their turns. */
  expect(targets: readonly Target[]): void {
    this.#queues = Map.groupBy(targets.toReversed(), ({ pool }) => pool.name);
  }

  async take(target: Target): Promise<Pull> {
    const { node, pool, group } = target;
    const pull = await this.#pull(target);
    const ahead = cached(this.#ahead, pool.name, () => new Set<string>());
    ahead.delete(node);
    if (pull.outcome === "stopped") this.#pulls.delete(node);
    if (pull.outcome === "pulled") {
      this.#pulledIn.add(pool.name).add(group);
      this.#runAhead(pool.name, ahead);
    }
    if (pull.outcome === "failed") {
      for (const key of new Set([pool.name, group])) this.#failures.set(key, (this.#failures.get(key) ?? 0) + 1);
    }
    return pull;
  }

  /** Whether some node like this one has had the images, so that they exist and the credentials work. */
  workedLike({ group }: Target): boolean {
    return this.#pulledIn.has(group);
  }

  /** One node may have a full disk. Two that fail, where none has succeeded, show the image or its secret to be wrong. */
  isImageAtFault({ pool, group }: Target): boolean {
    const enough = Math.min(2, this.#setting.sizeOf(pool.name));
    return [pool.name, group].some((key) => !this.#pulledIn.has(key) && (this.#failures.get(key) ?? 0) >= enough);
  }

  #runAhead(pool: string, ahead: Set<string>): void {
    const queue = this.#queues.get(pool) ?? [];
    const most = Math.min(this.#setting.mostAwayIn(pool), ahead.size + GROWTH);
    for (let next; ahead.size < most && (next = queue.pop());) {
      if (this.#pulls.has(next.node)) continue;
      ahead.add(next.node);
      // Its turn meets the error.
      this.#pull(next).catch(() => undefined);
    }
  }

  #pull({ node, pool }: Target): Promise<Pull> {
    const { session, agents, request, timeout } = this.#setting;
    return cached(this.#pulls, node, async (): Promise<Pull> => {
      const agent = agents.agentOn(node);
      if (!isNodeUp(session.fleet, node) || (agent && !isOld(agent, pool))) return { outcome: "stopped" };
      const order = { namespace: request.namespace, node, template: pool.template, timeout };
      const pulls = imagesToPull(pool.template, agent).map((container) => pullImage(session, { ...order, container }));
      return (await Promise.all(pulls)).find(({ outcome }) => outcome !== "pulled") ?? { outcome: "pulled" };
    });
  }
}
