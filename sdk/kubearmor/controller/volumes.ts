import type { NodeSelector, PersistentVolume } from "../../model/kubernetes.ts";
import type { Volumes } from "../injection/context.ts";

interface Bound {
  uid: string;
  nodes?: NodeSelector;
}

/** Which nodes each claim is tied to. A volume names its claim, so the claims themselves need not be watched. */
export class VolumeIndex implements Volumes {
  readonly #byClaim = new Map<string, Bound>();
  readonly #claims = new Map<string, string>();
  readonly #freeAndTied = new Set<string>();

  boundTo(namespace: string, claim: string): Bound | undefined {
    return this.#byClaim.get(`${namespace}/${claim}`);
  }

  anyFreeAndTied(): boolean {
    return this.#freeAndTied.size > 0;
  }

  set({ metadata: { uid }, spec = {}, status }: PersistentVolume): void {
    this.delete(uid);
    // Such a volume still names the claim that it had, and a new claim may have the same name.
    if (status?.phase === "Released" || status?.phase === "Failed") return;
    const nodes = spec.nodeAffinity?.required;
    if (spec.claimRef) {
      const claim = `${spec.claimRef.namespace}/${spec.claimRef.name}`;
      this.#claims.set(uid, claim);
      this.#byClaim.set(claim, { uid, nodes });
    } else if (nodes) this.#freeAndTied.add(uid);
  }

  delete(uid: string): void {
    const claim = this.#claims.get(uid) ?? "";
    if (this.#byClaim.get(claim)?.uid === uid) this.#byClaim.delete(claim);
    this.#claims.delete(uid);
    this.#freeAndTied.delete(uid);
  }
}
