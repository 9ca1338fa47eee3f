import type { Coverage, NodeCoverage, WorkloadCoverage } from "../../model/coverage.ts";
import { plural } from "../../model/wording.ts";
import {
  coverageHeadline,
  describeAgents,
  describeCluster,
  describeNewPods,
  policyNames,
  profileName,
} from "../coverage-text.ts";
import { figure, htmlDocument, noteSection } from "./document.ts";
import { markup, sentence, type Content, type Markup } from "./markup.ts";
import { workloadName } from "./timeline.ts";

const STYLES = `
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

export function formatCoveragePage(coverage: Coverage): string {
  const { workloads, nodes, newPods, takenAt, notes } = coverage;
  const inScope = workloads.filter((workload) => workload.inScope);
  const others = workloads.filter((workload) => !workload.inScope);
  const title = "KubeArmor coverage";
  const body = markup`
    <header><h1>${title}</h1></header>
    <p class="headline">${coverageHeadline(coverage)}</p>
    <p>${sentence(describeNewPods(newPods))}</p>
    <p class="hint">Cluster ${describeCluster(coverage)} at ${takenAt}, read by pulumi-kubearmor.</p>
    ${figures(coverage)}
    ${unprotectedSection(inScope.filter((workload) => !workload.protected))}
    ${workloadTable({ id: "in-scope", title: "In scope" }, inScope)}
    ${workloadTable({ id: "not-counted", title: "Not counted", hint: NOT_COUNTED }, others)}
    ${nodeTable(nodes)}
    ${noteSection(notes)}`;
  return htmlDocument(`${title}, ${takenAt}`, body, STYLES);
}

function figures({ summary, workloads, nodes, newPods: { confined } }: Coverage): Markup {
  const unprotected = summary.inScope - summary.protected;
  const up = nodes.filter(({ agent }) => agent === "up").length;
  const newPods =
    confined === undefined ? ["unknown", "skipped"] : confined ? ["confined", "complete"] : ["unconfined", "failed"];
  return markup`
    <dl class="figures">
      ${figure(summary.protected, "protected", summary.protected > 0 ? "complete" : "")}
      ${figure(unprotected, "not protected", unprotected > 0 ? "failed" : "")}
      ${figure(workloads.length - summary.inScope, "not counted", "current")}
      ${figure(`${up} of ${nodes.length}`, "nodes with an agent up", up < nodes.length ? "skipped" : "")}
      ${figure(newPods[0] ?? "", "new pods", newPods[1])}
    </dl>`;
}

function unprotectedSection(workloads: WorkloadCoverage[]): Content {
  if (workloads.length === 0) return undefined;
  const item = (workload: WorkloadCoverage): Markup => markup`
    <li>
      <span class="name">${workloadName(workload)}</span>
      <span>${sentence(workload.detail ?? "")}
        <span class="hint">${workload.unprotectedPods.map(({ name, node }) => `${name} on ${node}`).join(", ")}</span>
      </span>
    </li>`;
  return markup`
    <section id="not-protected">
      <h2>Not protected</h2>
      ${[...Map.groupBy(workloads, ({ reason }) => reason)].map(
        ([reason, members]) => markup`
          <div class="reason failed">
            <header><h3>${reason}</h3><span class="hint">${plural(members.length, "workload")}</span></header>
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

function table({ id, title, hint }: Section, head: string[], rows: Markup[]): Content {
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
    const { evidence, reason, inScope, pods, unprotectedPods, enforcers, containers } = workload;
    const tone = evidence ? "complete" : inScope ? "failed" : "current";
    const profiles = containers.map(
      ({ name, profiles }) => markup`<span class="hint">${name}:</span> ${profiles.map(profileName).join(", ")}`,
    );
    return markup`
      <tr>
        <td>${workloadName(workload)}</td>
        <td class="word ${tone}"><b>${evidence ? "yes" : "no"}</b> <span class="hint">${evidence ? EVIDENCE[evidence] : `(${reason})`}</span></td>
        <td class="word">${pods - unprotectedPods.length} of ${pods}</td>
        <td class="word">${lines(enforcers)}</td>
        <td class="word">${describeAgents(workload)}</td>
        <td>${lines(profiles)}</td>
        <td>${lines(policyNames(workload) ?? ["not read"])}</td>
      </tr>`;
  };
  const head = ["Workload", "Protected", "Pods", "Enforcer", "Agents", "Profiles", "Policies"];
  return table(section, head, workloads.map(row));
}

function nodeTable(nodes: NodeCoverage[]): Content {
  const row = ({ name, enforcer, agent, kernelReports }: NodeCoverage): Markup => markup`
    <tr>
      <td>${name}</td><td>${enforcer}</td>
      <td class="${agent === "up" ? "complete" : "failed"}"><b>${agent}</b></td>
      <td>${kernelReports ? "yes" : "no"}</td>
    </tr>`;
  return table({ id: "nodes", title: "Nodes" }, ["Node", "Enforcer", "Agent", "Kernel reports"], nodes.map(row));
}
