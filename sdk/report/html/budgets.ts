import type { Timeline } from "../../model/report.ts";
import { plural } from "../../model/wording.ts";
import { formatSeconds } from "../summary.ts";
import { type Content, type Markup, markup } from "./markup.ts";
import type { TimeScale } from "./time-scale.ts";

type Budget = Timeline["budgets"][number];
type Sample = Budget["samples"][number];

const CHARTS_UNFOLDED = 8;

/** How many Ready pods the budget had to spare at its lowest. */
export function leastMargin(budget: Budget): number {
  const [, ready, minimum] = lowest(budget);
  return ready - minimum;
}

export function budgetSection({ budgets, startedAt }: Timeline, scale: TimeScale): Content {
  const charts = budgets
    .filter(({ samples }) => samples.length > 0)
    .sort((a, b) => leastMargin(a) - leastMargin(b))
    .map((budget) => chart(budget, scale));
  if (charts.length === 0) return undefined;
  const folded = charts.slice(CHARTS_UNFOLDED);
  return markup`
    <section id="budgets">
      <h2>Disruption budgets</h2>
      <p class="hint">
        ${startedAt === undefined ? "Expected Ready" : "Ready"} pods (solid) against each budget's minimum (dashed),
        the tightest first.
      </p>
      <div class="budgets">${charts.slice(0, CHARTS_UNFOLDED)}</div>
      ${
        folded.length > 0 &&
        markup`<details><summary>${plural(folded.length, "more budget")}</summary>
          <div class="budgets">${folded}</div>
        </details>`
      }
    </section>`;
}

function chart(budget: Budget, scale: TimeScale): Markup {
  const { samples } = budget;
  const [, ready, minimum] = lowest(budget);
  const levels = samples.flatMap(([, ...counts]) => counts);
  const top = levels.reduce((a, b) => Math.max(a, b));
  // One pod in five hundred would not show on an axis that began at zero.
  const bottom = Math.max(0, levels.reduce((a, b) => Math.min(a, b)) - 1);
  const height = (count: number): number => Math.round(100 - (100 * (count - bottom)) / Math.max(1, top - bottom));
  const steps = (column: 1 | 2): string => {
    const moves = samples
      .filter((sample, index) => sample[column] !== samples[index - 1]?.[column])
      .map((sample, index) => `${index === 0 ? "M0 " : `H${scale.position(sample[0])}V`}${height(sample[column])}`);
    return `${moves.join("")}H100`;
  };
  const verdict = `lowest ${ready} Ready, ${ready < minimum ? "below the " : ""}minimum ${minimum}`;
  return markup`
    <figure class="${ready < minimum ? "failed" : "restarted"}">
      <figcaption><span class="name">${budget.budget}</span><span class="verdict">${verdict}</span></figcaption>
      <div class="levels"><span>${top}</span><span>${bottom}</span></div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="${budget.budget}: ${verdict}">
        <path class="area" d="${steps(1)}V100H0Z"/>
        <path class="ready" d="${steps(1)}"/>
        <path class="minimum" d="${steps(2)}"/>
      </svg>
      <div class="times"><span>0s</span><span>${formatSeconds(scale.end)}</span></div>
    </figure>`;
}

function lowest({ samples }: Budget): Sample {
  return samples.reduce((a, b) => (b[1] - b[2] < a[1] - a[2] ? b : a), samples[0] ?? [0, 0, 0]);
}
