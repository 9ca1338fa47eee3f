import type { DisruptionBudget, Labels, Pod } from "../model/kubernetes.ts";
import { matchesSelector } from "../model/selector.ts";
import { Groups } from "./groups.ts";

const ANY_LABEL = "";

/** Which budgets of one namespace select which pods, without testing every pair. */
export class BudgetIndex {
  /** Each budget's UID, filed under one label that its pods must carry. */
  readonly #byLabel = new Groups<DisruptionBudget>();
  readonly #members = new Groups<Pod>();
  /** A run asks about the same pods at every beat. A changed pod is a new object, with new labels. */
  readonly #answers = new WeakMap<Labels, readonly string[]>();

  constructor(budgets: DisruptionBudget[], pods: Pod[]) {
    for (const budget of budgets) {
      const [key, value] = Object.entries(budget.spec.selector?.matchLabels ?? {}).at(-1) ?? [];
      this.#byLabel.set(key === undefined ? ANY_LABEL : `${key}=${value}`, budget.metadata.uid, budget);
    }
    for (const pod of pods) this.add(pod);
  }

  /** The UIDs of the budgets that select these labels. A budget with no selector selects nothing. */
  selecting(labels: Labels = {}): readonly string[] {
    let uids = this.#answers.get(labels);
    if (!uids) this.#answers.set(labels, (uids = this.#search(labels)));
    return uids;
  }

  #search(labels: Labels): string[] {
    return [ANY_LABEL, ...Object.entries(labels).map(([key, value]) => `${key}=${value}`)]
      .flatMap((label) => this.#byLabel.of(label))
      .filter(({ spec }) => spec.selector && matchesSelector(spec.selector, labels))
      .map(({ metadata }) => metadata.uid);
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
