import { type Coverage, type Level, LEVELS, type NodeCoverage, type WorkloadCoverage } from "../../model/coverage.ts";
import { plural } from "../../model/wording.ts";
import {
  describeAgents,
  describeCluster,
  describeNewPods,
  describeProtected,
  describeShortfalls,
  type Finding,
  gapsByReason,
  policyNames,
  profileName,
  shortfallsByReason,
} from "../coverage-text.ts";
import { figure, htmlDocument, noteSection } from "./document.ts";
import { markup, sentence, type Content, type Markup } from "./markup.ts";
import { workloadName } from "./timeline.ts";

export const COVERAGE_STYLES = `
.scroll { overflow-x: auto; }
table { width: 100%; min-width: 720px; margin-top: 8px; border-collapse: collapse; font-size: 13px; }
th { color: var(--soft); font-weight: 600; text-align: left; white-space: nowrap; }
th, td { padding: 5px 14px 5px 0; border-bottom: 1px solid var(--line); vertical-align: top; }
tr { break-inside: avoid; }
td.word { white-space: nowrap; }
td b { color: var(--tone); }
.reason .hint { display: block; }
`;

const NOT_COUNTED = "In a system or an excluded namespace, part of KubeArmor, or without a pod.";

const EVIDENCE = { kernel: "by the kernel's word", agent: "by the agent's word", spec: "by the pods' spec" };

/** Green is for what blocks. */
const TONES: Record<Level, string> = {
  unconfined: "failed",
  confined: "skipped",
  audited: "planned",
  blocking: "complete",
  "least-privilege": "complete",
};

export function formatCoveragePage(coverage: Coverage): string {
  const title = "KubeArmor coverage";
  const body = markup`<header><h1>${title}</h1></header>${coverageSections(coverage)}`;
  return htmlDocument(`${title}, ${coverage.takenAt}`, body, COVERAGE_STYLES);
}

/** `prefix` keeps the sections' ids apart from those of other clusters on the page. */
export function coverageSections(coverage: Coverage, prefix = ""): Markup {
  const { workloads, nodes, newPods, takenAt, notes } = coverage;
  const inScope = workloads.filter((workload) => workload.inScope);
  const others = workloads.filter((workload) => !workload.inScope);
  return markup`
    <p class="headline ${coverage.summary.blocking === 0 && "warning"}">${coverage.headline}</p>
    <p>${describeProtected(coverage)} ${sentence(describeNewPods(newPods))}</p>
    <p class="hint">Cluster ${describeCluster(coverage)} at ${takenAt}, read by pulumi-kubearmor.</p>
    ${figures(coverage)}
    ${nextSection(`${prefix}next`, coverage.nextSteps)}
    ${findingSection({ id: `${prefix}not-protected`, title: "Not protected" }, "failed", gapsByReason(inScope))}
    ${findingSection({ id: `${prefix}shortfalls`, title: "Shortfalls" }, "skipped", shortfallsByReason(inScope))}
    ${workloadTable({ id: `${prefix}in-scope`, title: "In scope" }, inScope)}
    ${workloadTable({ id: `${prefix}not-counted`, title: "Not counted", hint: NOT_COUNTED }, others)}
    ${nodeTable(`${prefix}nodes`, nodes)}
    ${noteSection(notes, `${prefix}notes`)}`;
}

function figures({ summary, workloads, nodes, newPods: { confined } }: Coverage): Markup {
  const { levels } = summary;
  const up = nodes.filter(({ agent }) => agent === "up").length;
  const newPods =
    confined === undefined ? ["unknown", "skipped"] : confined ? ["confined", ""] : ["unconfined", "failed"];
  return markup`
    <dl class="figures">
      ${LEVELS.map((level) => figure(levels[level], level, levels[level] > 0 ? TONES[level] : "current"))}
    </dl>
    <dl class="figures">
      ${figure(`${summary.protected} of ${summary.inScope}`, "protected: a policy would be enforced")}
      ${figure(workloads.length - summary.inScope, "not counted", "current")}
      ${figure(`${up} of ${nodes.length}`, "nodes with an agent up", up < nodes.length ? "skipped" : "")}
      ${figure(newPods[0] ?? "", "new pods", newPods[1])}
    </dl>`;
}

function nextSection(id: string, steps: string[]): Content {
  if (steps.length === 0) return undefined;
  return markup`<section id="${id}"><h2>Next</h2>${steps.map((step) => markup`<p>${sentence(step)}</p>`)}</section>`;
}

function findingSection({ id, title }: Section, tone: string, byReason: [string, Finding[]][]): Content {
  if (byReason.length === 0) return undefined;
  const item = ({ workload, detail = "", pods }: Finding): Markup => markup`
    <li>
      <span class="name">${workloadName(workload)}</span>
      <span>${sentence(detail)}
        <span class="hint">${pods.map(({ name, node }) => `${name} on ${node}`).join(", ")}</span>
      </span>
    </li>`;
  const size = (findings: Finding[]): number => new Set(findings.map(({ workload }) => workload)).size;
  return markup`
    <section id="${id}">
      <h2>${title}</h2>
      ${byReason.map(
        ([reason, members]) => markup`
          <div class="reason ${tone}">
            <header><h3>${reason}</h3><span class="hint">${plural(size(members), "workload")}</span></header>
            <ul>${members.map(item)}</ul>
          </div>`,
      )}
    </section>`;
}

interface Section {
  id: string;
  title: string;
  hint?: string;
}

export function table({ id, title, hint }: Section, head: string[], rows: Markup[]): Content {
  if (rows.length === 0) return undefined;
  return markup`
    <section id="${id}">
      <h2>${title}</h2>
      ${hint && markup`<p class="hint">${hint}</p>`}
      <div class="scroll"><table>
        <thead><tr>${head.map((cell) => markup`<th scope="col">${cell}</th>`)}</tr></thead>
        <tbody>${rows}</tbody>
      </table></div>
    </section>`;
}

const lines = (items: Content[]): Content => (items.length > 0 ? items.map((item) => markup`<div>${item}</div>`) : "-");

function workloadTable(section: Section, workloads: WorkloadCoverage[]): Content {
  const row = (workload: WorkloadCoverage): Markup => {
    const { level, evidence, reason, inScope, pods, unprotectedPods, enforcers, containers } = workload;
    const tone = inScope ? TONES[level] : "current";
    const profiles = containers.map(
      ({ name, profiles }) => markup`<span class="hint">${name}:</span> ${profiles.map(profileName).join(", ")}`,
    );
    return markup`
      <tr>
        <td>${workloadName(workload)}</td>
        <td class="word ${tone}"><b>${level}</b> <span class="hint">${describeShortfalls(workload)}</span></td>
        <td class="word">${evidence ? "yes" : "no"} <span class="hint">${evidence ? EVIDENCE[evidence] : `(${reason})`}</span></td>
        <td class="word">${pods - unprotectedPods.length} of ${pods}</td>
        <td class="word">${lines(enforcers)}</td>
        <td class="word">${describeAgents(workload)}</td>
        <td>${lines(profiles)}</td>
        <td>${lines(policyNames(workload) ?? ["not read"])}</td>
      </tr>`;
  };
  const head = ["Workload", "Level", "Protected", "Pods", "Enforcer", "Agents", "Profiles", "Policies"];
  return table(section, head, workloads.map(row));
}

function nodeTable(id: string, nodes: NodeCoverage[]): Content {
  const row = ({ name, enforcer, agent, kernelReports }: NodeCoverage): Markup => markup`
    <tr>
      <td>${name}</td><td>${enforcer}</td>
      <td class="${agent === "up" ? "complete" : "failed"}"><b>${agent}</b></td>
      <td>${kernelReports ? "yes" : "no"}</td>
    </tr>`;
  return table({ id, title: "Nodes" }, ["Node", "Enforcer", "Agent", "Kernel reports"], nodes.map(row));
}
