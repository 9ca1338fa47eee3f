import type { Outcome, Report, RunView, WorkloadReport } from "../../model/report.ts";
import { plural } from "../../model/wording.ts";
import {
  byReason,
  describeCoverage,
  describeProgress,
  formatSeconds,
  outcomeName,
  planHeadline,
  statusHeadline,
  type Subject,
} from "../summary.ts";
import { type Terms, termsOf } from "../terms.ts";
import { budgetSection, leastMargin } from "./budgets.ts";
import { figure, htmlDocument, noteSection } from "./document.ts";
import { type Content, type Markup, markup, sentence } from "./markup.ts";
import { timeScale, type TimeScale } from "./time-scale.ts";
import { timelineSection, workloadName } from "./timeline.ts";

export interface PageSubject extends Subject {
  kind: "plan" | "status";
  writtenAt: Date;
}

/** Past this many in a section, its lists are folded, less their first few. */
const LISTED_UNFOLDED = 20;
const EXAMPLES = 2;

export function formatPage(shown: RunView, subject: PageSubject): string {
  // Nothing of an idle plan's forecast will happen.
  const view = shown.report.idle ? { ...shown, timeline: { spans: [], budgets: [] } } : shown;
  const { report, timeline } = view;
  const scale = timeScale(timeline);
  const terms = termsOf(subject.change);
  const title = `${terms.title} ${subject.kind}${subject.run === undefined ? "" : `: ${subject.run}`}`;
  const body = markup`
      ${heading(view, subject, title)}
      ${figures(view, scale, terms)}
      ${reasonSection(report, "failed", "Failed", terms)}
      ${timelineSection(view, scale, terms)}
      ${budgetSection(timeline, scale)}
      ${reasonSection(report, "skipped", "Skipped", terms)}
      ${currentSection(report, terms)}
      ${noteSection(report.notes)}`;
  return htmlDocument(title, body);
}

function heading(view: RunView, subject: PageSubject, title: string): Markup {
  const { report, timeline, runningAs } = view;
  const state = runningAs === undefined ? report.state : "running";
  const headline = subject.kind === "plan" ? planHeadline(report) : statusHeadline(view, subject);
  const standing = subject.change ? describeProgress(report, subject.change) : describeCoverage(report, subject);
  const started = timeline.startedAt && `Started ${formatTime(new Date(timeline.startedAt))}. `;
  return markup`
    <header>
      <h1>${title}</h1><span class="state ${state}">${state}</span>
    </header>
    <p class="headline">${headline} ${subject.kind === "plan" && "Now: "}${standing}</p>
    ${subject.levels?.map((line) => markup`<p>${sentence(line)}</p>`)}
    ${report.detail && markup`<p>${sentence(report.detail)}</p>`}
    <p class="hint">${started}Written ${formatTime(subject.writtenAt)} by pulumi-kubearmor.</p>`;
}

function figures({ report, timeline }: RunView, scale: TimeScale, terms: Terms): Markup {
  const isForecast = timeline.startedAt === undefined;
  const outcomes = (["restarted", "failed", "planned", "skipped", "current"] as const).filter(
    (outcome) => report.counts[outcome] > 0 || (isForecast ? outcome === "planned" : outcome === "failed"),
  );
  const { budgets } = timeline;
  const held = budgets.filter((budget) => leastMargin(budget) >= 0).length;
  const tone = held < budgets.length ? "failed" : "";
  return markup`
    <dl class="figures">
      ${outcomes.map((outcome) => figure(report.counts[outcome], outcomeName(outcome, terms), report.counts[outcome] > 0 ? outcome : ""))}
      ${scale.end > 0 && figure(formatSeconds(scale.end), isForecast ? "expected to take" : "elapsed")}
      ${budgets.length > 0 && isForecast && figure(budgets.length, "budgets drawn on")}
      ${budgets.length > 0 && !isForecast && figure(`${held} of ${budgets.length}`, "budgets held", tone)}
    </dl>`;
}

function reasonSection(report: Report, outcome: Outcome, title: string, terms: Terms): Content {
  const groups = byReason(report, outcome);
  if (groups.length === 0) return undefined;
  const shown = report.counts[outcome] > LISTED_UNFOLDED ? EXAMPLES : Infinity;
  const item = (workload: WorkloadReport): Markup => markup`
    <li>
      <span class="name">${workloadName(workload, terms)}${workload.rolledBack && markup` <em>${terms.undone}</em>`}</span>
      <span>${sentence(workload.detail ?? "")}</span>
    </li>`;
  return markup`
    <section id="${outcome}">
      <h2>${title}</h2>
      ${groups.map(
        ({ name, workloads }) => markup`
          <div class="reason ${outcome}">
            <header><h3>${name}</h3><span class="hint">${plural(workloads.length, terms.unit)}</span></header>
            <ul>${workloads.slice(0, shown).map(item)}</ul>
            ${
              workloads.length > shown &&
              markup`<details><summary>${(workloads.length - shown).toLocaleString("en-US")} more</summary>
                <ul>${workloads.slice(shown).map(item)}</ul>
              </details>`
            }
          </div>`,
      )}
    </section>`;
}

function currentSection({ workloads }: Report, terms: Terms): Content {
  const current = workloads.filter(({ outcome }) => outcome === "current");
  if (current.length === 0) return undefined;
  return markup`
    <section id="current">
      <h2>Already current</h2>
      <details><summary>List ${plural(current.length, terms.unit)} that needed no ${terms.title.toLowerCase()}</summary>
        <ul class="columns">${current.map((workload) => markup`<li class="name">${workloadName(workload, terms)}</li>`)}</ul>
      </details>
    </section>`;
}

function formatTime(time: Date): string {
  return `${time.toISOString().slice(0, 16).replace("T", " ")} UTC`;
}
