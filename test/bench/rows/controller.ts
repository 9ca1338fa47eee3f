import { readFileSync } from "node:fs";
import https from "node:https";
import { text } from "node:stream/consumers";
import { mutatePod } from "../../../sdk/kubearmor/controller/mutation.ts";
import { NodeTracker } from "../../../sdk/kubearmor/controller/nodes.ts";
import { VolumeIndex } from "../../../sdk/kubearmor/controller/volumes.ts";
import { systemClock } from "../../../sdk/model/clock.ts";
import { isConfined, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { aReview, mockApi, startController } from "../../support/controller.ts";
import { benchAgent, benchNode, benchPod, variedPod } from "../controller-inputs.ts";
import { atMost, count, median, size, time, type Result, type Row } from "../result.ts";
import { startWebhooks, type Webhook } from "../webhooks.ts";

const MEMORY_GOAL = 128 * 2 ** 20;

const times = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));
const p99 = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[Math.ceil(numbers.length * 0.99) - 1]!;
const micro = (ms: number) => `${Math.round(ms * 1000)} µs`;

export const controller: Row = async function* ({ quick }) {
  const [burst, nodes] = quick ? [20, 200] : [500, 5000];
  const [small, large] = decisionTimes([50, nodes]);
  yield atMost(2, `A decision at ${count(nodes)} nodes`, {
    ours: large!,
    peer: small!,
    peerName: "50 nodes",
    format: micro,
  });
  for (const atOnce of [10, burst]) {
    const [peak, peakWhenSmall] = [await peakMemory(nodes, atOnce), await peakMemory(50, atOnce)];
    yield {
      what: `Peak memory at ${count(nodes)} nodes, ${atOnce} pods at once`,
      ours: size(peak),
      peer: `50 nodes: ${size(peakWhenSmall)}`,
      goal: "under 128 MiB",
      met: peak < MEMORY_GOAL,
    };
  }

  const sandbox = await startSandbox({ audit: true });
  try {
    yield* latencies(sandbox, burst, quick ? 1 : 5);
  } finally {
    await sandbox.stop();
  }
};

/** The mean time from a pod to its patch. A node changes after every hundredth, and that is charged to the decisions. */
function decisionTimes(sizes: number[]): number[] {
  const trials = sizes.map((nodes) => {
    const tracker = new NodeTracker(systemClock);
    for (let index = 0; index < nodes; index++) {
      tracker.setAgent(benchAgent(index));
      tracker.setNode(benchNode(index));
    }
    const context = {
      nodes: tracker.index,
      volumes: new VolumeIndex(),
      mixedNodes: "skip",
      pools: [],
      now: Date.now(),
    } as const;
    const pods = times(5000, (index) => variedPod(index, nodes));
    const changes = times(50, benchNode);
    return (round: number) => {
      const started = performance.now();
      for (const [index, pod] of pods.entries()) {
        if (mutatePod(pod, context).outcome !== "injected") throw new Error("A pod got no profile.");
        const node = changes[index / 100];
        if (node)
          tracker.setNode({
            ...node,
            metadata: { ...node.metadata, labels: { ...node.metadata.labels, round: `${round}` } },
          });
      }
      return (performance.now() - started) / pods.length;
    };
  });
  const rounds = times(7, (round) => trials.map((trial) => trial(round)));
  return sizes.map((_, index) => median(rounds.map((round) => round[index]!)));
}

/** The kernel's high-water mark for the bundle, after it has read the cluster, heard from every node and met bursts. */
async function peakMemory(nodes: number, burst: number): Promise<number> {
  const api = await mockApi({ nodes: times(nodes, benchNode), pods: times(nodes, benchAgent) });
  const running = await startController(api);
  try {
    await running.ready();
    const agent = new https.Agent({ keepAlive: true, maxFreeSockets: burst });
    for (let round = 0; round < 10; round++) {
      for (let index = round; index < nodes; index += 10) api.emit("nodes", "MODIFIED", benchNode(index));
      const answers = await Promise.all(
        times(burst, (index) => running.review(variedPod(round * burst + index, nodes), { agent })),
      );
      if (answers.some(({ patch }) => patch.length === 0)) throw new Error("A pod got no profile.");
    }
    agent.destroy();
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${running.child.pid}/status`, "utf8"))![1]) * 1024;
  } finally {
    await running.kill();
    api.stop();
  }
}

async function post(url: string, options: https.RequestOptions, body: object): Promise<{ ms: number; body: any }> {
  const payload = JSON.stringify(body);
  const headers = { ...options.headers, "content-type": "application/json" };
  const started = performance.now();
  const answer = await new Promise<string>((resolve, reject) => {
    https
      .request(url, { ...options, headers, method: "POST" }, (response) => resolve(text(response)))
      .on("error", reject)
      .end(payload);
  });
  return { ms: performance.now() - started, body: JSON.parse(answer) };
}

/** For each webhook, the median of its bursts' p99. They take turns, after a round that opens the connections. */
async function inTurns(webhooks: Webhook[], rounds: number, burst: (webhook: Webhook) => Promise<number[]>) {
  const figures = webhooks.map((): number[] => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, webhook] of webhooks.entries()) figures[index]!.push(p99(await burst(webhook)));
  }
  return figures.map((each) => median(each.slice(1)));
}

function compared(what: string, [ours, empty, upstream]: number[]): Result {
  const result = atMost(1.25, what, { ours: ours!, peer: empty!, peerName: "an empty webhook", format: time });
  return upstream === undefined ? result : { ...result, peer: `${result.peer}; upstream's: ${time(upstream)}` };
}

async function* latencies(sandbox: Sandbox, burst: number, rounds: number): AsyncIterable<Result> {
  const { webhooks, stop } = await startWebhooks(sandbox);
  const { server, ca, token } = sandbox.endpoint;
  const agent = new https.Agent({ keepAlive: true, maxFreeSockets: burst });
  try {
    const review = aReview(benchPod());
    const direct = await inTurns(webhooks, 4 * rounds + 1, async ({ url, authority }) => {
      const answers = await Promise.all(times(burst, () => post(url, { agent, ca: authority }, review)));
      if (!answers.every(({ body }) => body.response.allowed)) throw new Error(`${url} refused a pod.`);
      return answers.map(({ ms }) => ms);
    });

    // No scheduler takes these pods, so that nothing but their creation is at work.
    const { metadata, spec } = benchPod({ schedulerName: "nobody" });
    const pod = { metadata: { generateName: metadata.generateName }, spec };
    const options = { agent, ca, headers: { authorization: `Bearer ${token}` } };
    const since = Date.now();
    const created = await inTurns(webhooks, rounds, async ({ namespace }) => {
      const answers = await Promise.all(
        times(burst, () => post(`${server}/api/v1/namespaces/${namespace}/pods`, options, pod)),
      );
      const wrong = answers.find(({ body }) => body.kind !== "Pod" || isConfined(body) !== (namespace === "ours"));
      if (wrong) throw new Error(`In ${namespace} a pod came back as ${JSON.stringify(wrong.body).slice(0, 500)}`);
      return answers.map(({ ms }) => ms);
    });
    yield compared(`p99 of a pod's creation, ${burst} at once`, created);
    yield compared(`p99 of the review alone, ${burst} at once`, direct);

    const requests = sandbox
      .auditLog()
      .filter(({ user, verb, at }) => user === webhooks[0]!.user && verb !== "watch" && at >= since);
    yield {
      what: `API requests for ${count(burst * (rounds + 1))} creations`,
      ours: count(requests.length),
      goal: "none",
      met: requests.length === 0,
    };
  } finally {
    agent.destroy();
    await stop();
  }
}
