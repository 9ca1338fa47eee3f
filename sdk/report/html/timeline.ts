import { workloadKey, type WorkloadRef } from "../../model/glob.ts";
import type { RunView, Timeline, WorkloadReport } from "../../model/report.ts";
import { plural } from "../../model/wording.ts";
import { byStage, describeStage, formatSeconds, type Group, outcomeName } from "../summary.ts";
import { type Terms, termsOf } from "../terms.ts";
import { type Content, type Markup, markup, sentence } from "./markup.ts";
import type { TimeScale } from "./time-scale.ts";

type Span = Timeline["spans"][number];

interface Chart {
  scale: TimeScale;
  isForecast: boolean;
  terms: Terms;
  spansOf(workload: WorkloadReport): Span[];
}

/** Past this many workloads, each stage is drawn as one band, and its rows are folded away beneath. */
const ROWS_UNFOLDED = 60;
const LANE_PIXELS = 12;
const BAND_PIXELS = 144;

export function timelineSection({ report, timeline }: RunView, scale: TimeScale, terms: Terms): Content {
  const stages = byStage(report, terms);
  if (stages.length === 0) return undefined;
  const spans = Map.groupBy(timeline.spans, ({ workload }) => workload);
  const isForecast = timeline.startedAt === undefined;
  const chart: Chart = { scale, isForecast, terms, spansOf: (workload) => spans.get(workloadKey(workload)) ?? [] };
  const folded = stages.reduce((sum, { workloads }) => sum + workloads.length, 0) > ROWS_UNFOLDED;
  return markup`
    <section id="timeline">
      <h2>${isForecast ? "Expected timeline" : "Timeline"}</h2>
      <p class="hint">
        ${isForecast ? "A forecast. " : ""}Each bar is one ${terms.unit}, ${terms.span}.
        ${scale.pauses.length > 0 && "Hatching marks a pause, which is not to scale."}
        ${timeline.truncated && "This run is so large that only its latest bars were kept."}
      </p>
      <div class="chart">
        ${timeline.spans.length > 0 && axis(scale)}
        ${stages.map((stage, index) => stageBlock(stage, index, chart, folded))}
      </div>
    </section>`;
}

function axis(scale: TimeScale): Markup {
  // Past an hour, formatSeconds rounds to the minute, and a tick must be exact.
  const label = (at: number): string =>
    at > 3600 && at % 60 >= 1 ? formatSeconds(at - (at % 60)) + formatSeconds(Math.floor(at % 60)) : formatSeconds(at);
  return markup`
    <div class="row axis"><span></span><span></span><div class="track">
      ${scale.ticks.map((at) => markup`<span style="left:${scale.position(at)}%">${label(at)}</span>`)}
    </div></div>
    <div class="row guides" aria-hidden="true"><span></span><span></span><div class="track">
      ${scale.ticks.map((at) => markup`<i style="left:${scale.position(at)}%"></i>`)}
      ${scale.pauses.map((pause) => markup`<i class="pause" style="${extent(pause, scale)}"></i>`)}
    </div></div>`;
}

function stageBlock({ name, workloads }: Group, index: number, chart: Chart, folded: boolean): Markup {
  const start = (workload: WorkloadReport): number => chart.spansOf(workload)[0]?.from ?? Number.MAX_VALUE;
  const ordered = workloads.toSorted((a, b) => start(a) - start(b));
  const rows = ordered.map((workload) => row(workload, chart));
  const title = markup`<h3><span class="number">${index + 1}</span>${name}</h3>`;
  const size = markup`<span class="hint">${describeStage(workloads, chart.terms)}</span>`;
  if (!folded) return markup`<div class="stage"><header>${title}${size}</header>${rows}</div>`;
  return markup`
    <div class="stage">
      <div class="row"><header class="wide">${title}${size}</header>${band(ordered, chart)}</div>
      <details><summary>List ${plural(workloads.length, chart.terms.unit)}</summary>${rows}</details>
    </div>`;
}

function row(workload: WorkloadReport, chart: Chart): Markup {
  const { method, pods, outcome, detail, notes = [] } = workload;
  const spans = chart.spansOf(workload);
  const left = outcome === "planned" && spans.length > 0 && !chart.isForecast ? " left" : "";
  const facts = [method, pods !== undefined && plural(pods, "pod") + left, outcome === "failed" && outcome];
  const remarks = [...(outcome !== "failed" && detail ? [detail] : []), ...notes];
  return markup`
    <div class="row workload ${outcome}">
      <span class="name">${workloadName(workload, chart.terms)}</span>
      <span class="facts">${facts.filter(Boolean).join(", ")}</span>
      <div class="track">
        ${spans.map((span) => bar(workload, span, chart))}
        ${spans.length === 0 && markup`<span class="hint">${outcome === "planned" ? "not started" : outcomeName(outcome, chart.terms)}</span>`}
      </div>
      ${remarks.map((remark) => markup`<p class="remark">${sentence(remark)}</p>`)}
    </div>`;
}

/** A stage's bars, packed into as many lanes as it had workloads in flight. */
function band(workloads: readonly WorkloadReport[], chart: Chart): Markup {
  const laneEnds: number[] = [];
  const placed = workloads
    .flatMap((workload) => chart.spansOf(workload).map((span) => ({ workload, span })))
    .sort((a, b) => a.span.from - b.span.from)
    .map(({ workload, span }) => {
      const free = laneEnds.findIndex((end) => end <= span.from);
      const lane = free < 0 ? laneEnds.length : free;
      laneEnds[lane] = span.to;
      return { workload, span, lane };
    });
  if (placed.length === 0) return markup`<div class="track"><span class="hint">no bars</span></div>`;
  const lanes = laneEnds.length;
  return markup`
    <div class="track band" style="--lanes:${lanes};height:${Math.min(BAND_PIXELS, lanes * LANE_PIXELS)}px">
      ${placed.map(({ workload, span, lane }) => bar(workload, span, chart, lane))}
    </div>`;
}

function bar(workload: WorkloadReport, span: Span, { scale, terms }: Chart, lane?: number): Markup {
  const time = `${formatSeconds(span.to - span.from)}, from ${formatSeconds(span.from)}`;
  const title = `${terms.scopeOf(workload)}${workload.name}: ${outcomeName(workload.outcome, terms)}, ${time}`;
  const style = extent(span, scale) + (lane === undefined ? "" : `;--lane:${lane}`);
  return markup`<b class="bar ${workload.outcome}" style="${style}" title="${title}"></b>`;
}

function extent({ from, to }: { from: number; to: number }, scale: TimeScale): string {
  return `left:${scale.position(from)}%;width:${(scale.position(to) - scale.position(from)).toFixed(2)}%`;
}

export function workloadName(workload: WorkloadRef, { scopeOf } = termsOf()): Markup {
  return markup`<span class="scope">${scopeOf(workload)}</span><wbr>${workload.name}`;
}
