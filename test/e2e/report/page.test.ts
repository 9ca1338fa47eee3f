import { existsSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { formatPage } from "../../../sdk/report/html/page.ts";
import { Simulation } from "../../simulation/index.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { reportFullOf, reportOf } from "../../unit/report/views.ts";

const executablePath =
  process.env.CHROMIUM ??
  process.env.PATH.split(path.delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
    .find(existsSync);
if (!executablePath) console.warn("The page is not tested: install chromium, or set CHROMIUM to a browser's path.");

/** Mixed workloads under their own and shared budgets. The one at `crashing` crashes once it is confined. */
function fleetOf(count, crashing?) {
  const sim = new Simulation();
  for (let index = 0; index < count; index++) {
    const [name, namespace] = [`service-${index}`, `team-${index % 7}`];
    const kind = index % 10 === 9 ? "StatefulSet" : "Deployment";
    const injected = index === crashing ? { crashAfterMs: 9000 } : {};
    sim.add({
      name,
      namespace,
      kind,
      replicas: 1 + (index % 3),
      fate: { startMs: 3000 + (index % 11) * 4000 },
      injected,
    });
    if (index % 6 === 2) sim.addBudget({ name, namespace, minAvailable: 2 });
  }
  return sim;
}

const POLICY = { statefulSets: "restart", concurrency: { workloads: 12, pods: 30 } } as const;
const statusOf = (sim) => sim.clock.until(sim.status());

describe.skipIf(!executablePath)("in Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser?.close());

  /** Opens the file as a reader would. SCREENSHOTS names a folder for pictures of each page. */
  async function open(name, view, subject = {}) {
    const file = path.join(temporaryDirectory("page"), `${name}.html`);
    const usual = {
      kind: "status",
      run: "fleet/prod/armor",
      until: { confined: true },
      writtenAt: new Date(),
    } as const;
    writeFileSync(file, formatPage(view, { ...usual, ...subject }));
    const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true });
    const events = [];
    page.on("request", (request) => events.push(request.url()));
    page.on("console", (message) => events.push(message.text()));
    await page.goto(pathToFileURL(file).href);
    expect(events).toEqual([pathToFileURL(file).href]);
    const { SCREENSHOTS } = process.env;
    if (SCREENSHOTS) await page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`), fullPage: true });
    return page;
  }

  const sizeOf = (page) =>
    page.evaluate(() => ({ width: document.documentElement.scrollWidth, height: document.body.scrollHeight }));
  const boxesOf = (page, selector) =>
    page.locator(selector).evaluateAll((all) => all.map((element) => element.getBoundingClientRect().toJSON()));

  test("a plan has a bar for each workload, stage after stage, and a chart for each budget", async () => {
    const view = await fleetOf(24).plan({ ...POLICY, bake: "0s" });
    const page = await open("plan", view, { kind: "plan" });
    expect(await page.title()).toBe("Restart plan: fleet/prod/armor");
    expect(await page.locator(".stage h3").allInnerTexts()).toEqual(["1canary", "2stateless", "3stateful"]);
    expect(await page.locator(".bar:visible").count()).toBe(view.report.counts.planned);
    const [canary, ...rest] = await boxesOf(page, ".bar");
    expect(Math.min(...rest.map(({ left }) => left))).toBeCloseTo(canary.right, 0);
    expect(await page.locator("figure:visible").count()).toBe(4);
    expect(await page.locator("#skipped").innerText()).toMatch(/needs-downtime[^]*service-9[^]*allowDowntime/);
  });

  test("a run shows its failure first, its pause for approval cut short, and fits a phone", async () => {
    const sim = fleetOf(24, 8);
    await sim.run({ ...POLICY, through: "canary" });
    sim.clock.advance(86_400_000);
    await sim.run(POLICY);
    const page = await open("halted", await statusOf(sim));
    expect(await page.locator(".state").innerText()).toBe("halted");
    expect(await page.locator("section").first().innerText()).toMatch(/^Failed\s+crashed[^]*service-8\s+rolled back/);
    expect(await page.locator(".pause").count()).toBe(1);
    expect(Math.min(...(await boxesOf(page, ".bar.restarted")).map(({ width }) => width))).toBeGreaterThan(30);
    const ticks = await page.locator(".axis .track span").allInnerTexts();
    expect(ticks).toEqual([...new Set(ticks)]);
    await page.setViewportSize({ width: 380, height: 800 });
    expect((await sizeOf(page)).width).toBe(380);
  });

  test("1,000 workloads fit on three screens, with the one failure in view and every name a click away", async () => {
    // A forecast, told as a run that went just so: it has the same shape, and takes a fraction of the time to make.
    const { report, timeline } = await fleetOf(1000).plan(POLICY);
    const workloads = report.workloads.map((workload, index) => {
      if (index === 500) return { ...workload, outcome: "failed", reason: "crashed", detail: "Its new pod crashed." };
      return workload.outcome === "planned" ? { ...workload, outcome: "restarted" } : workload;
    });
    const page = await open("large", {
      report: reportOf(workloads, { state: "complete" }),
      timeline: { ...timeline, startedAt: "2026-06-01T12:00:00Z" },
    });
    const { width, height } = await sizeOf(page);
    expect(width).toBe(1200);
    expect(height).toBeLessThan(3 * 900);
    expect((await boxesOf(page, ".band .bar.failed")).map((box) => Math.min(box.width, box.height) >= 5)).toEqual([
      true,
    ]);
    await page.locator("summary").evaluateAll((all) => all.forEach((summary) => summary.click()));
    expect(new Set((await page.locator("main").innerText()).match(/service-\d+/g)).size).toBe(1000);
  });

  test("a budget that fell below its minimum comes first, and says so", async () => {
    const budgets = [
      {
        budget: "shop/held",
        samples: [
          [0, 3, 2],
          [5, 2, 2],
        ],
      },
      {
        budget: "shop/broken",
        samples: [
          [0, 3, 2],
          [5, 1, 2],
          [9, 3, 2],
        ],
      },
    ];
    const timeline = { startedAt: "2026-06-01T12:00:00Z", spans: [{ workload: "a", from: 0, to: 10 }], budgets };
    const page = await open("broken", { report: reportFullOf("a"), timeline });
    expect(await page.locator("figcaption").first().innerText()).toBe(
      "shop/broken\nlowest 1 Ready, below the minimum 2",
    );
    expect(await page.locator(".figures").innerText()).toContain("1 of 2");
  });

  test("markup in any text stays text", async () => {
    const pageOf = (name, text) => {
      const spans = [{ workload: `${text}/${text}/${text}`, from: 0, to: 5 }];
      const timeline = { spans, budgets: [{ budget: text, samples: [[0, 1, 1]] }] };
      return open(name, { report: reportFullOf(text), timeline, runningAs: text }, { run: text });
    };
    const shapeOf = (page) =>
      page.locator("*").evaluateAll((all) => all.map((each) => [each.tagName, ...each.getAttributeNames()].join()));
    const text = `</title>"'><img src=x> &amp; \`<b title="x">\``;
    const page = await pageOf("markup", text);
    expect(await shapeOf(page)).toEqual(await shapeOf(await pageOf("plain", "a `b`")));
    expect(await page.locator("h1").innerText()).toBe(`Restart status: ${text}`);
    expect(await page.locator(".bar").first().getAttribute("title")).toContain(text);
  });
});
