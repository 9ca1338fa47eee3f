/** Which nodes' kernels are heard, and since when without a break. */
import type { Feeds, KernelAudit } from "../../kubearmor/feeds/listener.ts";
import { nodeSource } from "../../kubearmor/feeds/sources.ts";
import type { Missed } from "../../model/alert.ts";
import { SECOND } from "../../model/duration.ts";
import type { Span } from "./lives.ts";
import { SETTLING } from "./origins.ts";

export class HeardNodes {
  /** By source. */
  readonly #unbroken = new Map<string, Required<Span>>();
  readonly #withKernel = new Set<string>();

  /**
   * Asks each kernel that is not yet asked, since a new pod may go to any node. Resolves once each has had its
   * first attempt.
   */
  async listen(feeds: Feeds, audit: KernelAudit): Promise<void> {
    const added = feeds.sources().filter(({ id, kernel }) => kernel && !this.#withKernel.has(id));
    for (const { id } of added) this.#withKernel.add(id);
    await Promise.all(added.map(({ id }) => feeds.listen(id, ["kernel"], audit)));
  }

  hasKernel(node: string | undefined): boolean {
    return this.#withKernel.has(nodeSource(node ?? ""));
  }

  isHeard(node: string | undefined): boolean {
    return this.#unbroken.has(nodeSource(node ?? ""));
  }

  heard(source: string, now: number): void {
    this.#unbroken.set(source, { from: this.#unbroken.get(source)?.from ?? now, until: now });
  }

  missed({ source, feed, reason }: Missed): void {
    if (feed === "kernel" && reason !== "unaudited") this.#unbroken.delete(source);
  }

  /** Whether all that happened on the node in this time has arrived, and has been judged. */
  covers(node: string | undefined, { from, until = Infinity }: Span): boolean {
    const unbroken = this.#unbroken.get(nodeSource(node ?? ""));
    return unbroken !== undefined && unbroken.from <= from && unbroken.until >= until + SETTLING + 3 * SECOND;
  }
}
