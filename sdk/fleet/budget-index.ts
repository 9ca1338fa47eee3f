import type { DisruptionBudget, Pod } from "../model/kubernetes.ts";
import { Groups } from "./groups.ts";
import { SelectorIndex } from "./selector-index.ts";

/** Which budgets of one namespace select which pods. */
export class BudgetIndex extends SelectorIndex {
  readonly #members = new Groups<Pod>();

  constructor(budgets: DisruptionBudget[], pods: Pod[]) {
    super(budgets.map(({ metadata, spec }) => ({ uid: metadata.uid, selector: spec.selector })));
    for (const pod of pods) this.add(pod);
  }

  podsUnder(budgetUid: string): Pod[] {
    return this.#members.of(budgetUid);
  }

  add(pod: Pod): void {
    for (const uid of this.selecting(pod.metadata.labels)) this.#members.set(uid, pod.metadata.uid, pod);
  }

  remove(pod: Pod): void {
    for (const uid of this.selecting(pod.metadata.labels)) this.#members.delete(uid, pod.metadata.uid);
  }
}
