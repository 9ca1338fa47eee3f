import type { ClusterCoverage, CoverageAcross } from "../../model/coverage.ts";
import { CLUSTER_COLUMNS, clusterRow, describeAcross, remarksOn, totalRows } from "../clusters-text.ts";
import { COVERAGE_STYLES, coverageSections, table } from "./coverage-page.ts";
import { htmlDocument } from "./document.ts";
import { type Content, markup, type Markup, sentence } from "./markup.ts";

const STYLES = `
a { color: inherit; }
article { margin-top: 48px; padding-top: 24px; border-top: 2px solid var(--line); }
`;

const cells = (row: string[]): Content => row.map((cell) => markup`<td class="word">${cell}</td>`);

/** One table of all the clusters, and below it what each one's own page has. */
export function formatClustersPage(across: CoverageAcross): string {
  const { clusters, unread } = across;
  const title = "KubeArmor coverage";
  const rows = [...clusters.map(linkedRow), ...totalRows(across).map((row) => markup`<tr>${cells(row)}</tr>`)];
  const body = markup`
    <header><h1>${title}</h1></header>
    <p class="headline ${unread.length > 0 && "warning"}">${describeAcross(across)}</p>
    ${table({ id: "clusters", title: "Clusters" }, CLUSTER_COLUMNS, rows)}
    ${clusters.map(article)}`;
  return htmlDocument(title, body, COVERAGE_STYLES + STYLES);
}

function linkedRow(cluster: ClusterCoverage, index: number): Markup {
  const [context, ...figures] = clusterRow(cluster);
  return markup`<tr><td><a href="#cluster-${index}">${context}</a></td>${cells(figures)}</tr>`;
}

function article(cluster: ClusterCoverage, index: number): Markup {
  const { context, coverage, sameAs } = cluster;
  const id = `cluster-${index}`;
  const content =
    coverage && sameAs === undefined
      ? coverageSections(coverage, `${id}-`)
      : remarksOn(cluster).map((remark) => markup`<p class="warning">${sentence(remark)}</p>`);
  return markup`<article id="${id}"><h1>${context}</h1>${content}</article>`;
}
