import { expect, test } from "vitest";
import { InputError, parseInput } from "../../../sdk/model/errors.ts";
import { withoutCredentials } from "../../../sdk/model/gate.ts";
import { restartPolicy, stagedRestartArgs } from "../../../sdk/model/policy.ts";

const until = { confined: true };
const parse = (input) => parseInput(stagedRestartArgs, input, "The policy");

function complaintOf(input) {
  try {
    parse({ until, ...input });
  } catch (error) {
    expect(error).toBeInstanceOf(InputError);
    return error.message;
  }
  return "accepted";
}

test("the defaults are the cautious ones", () => {
  expect(parse({ until })).toEqual({
    until,
    triggers: [],
    stopFirst: [],
    dropContainers: [],
    logTail: 0,
    excludeNamespaces: [],
    exclude: [],
    statefulSets: "skip",
    daemonSets: "skip",
    allowDowntime: [],
    allowDataLoss: [],
    allowOperatorOwned: [],
    prefer: "evict",
    concurrency: { workloads: 5, pods: "10%" },
    soak: "30s",
    delay: "0s",
    podTimeout: "10m",
    windows: [],
    maxFailures: 0,
    rollback: true,
    onDrift: "warn",
    whileHalted: "warn",
    preflight: true,
    gates: [],
    recordNamespace: "kube-system",
  });
});

test("a policy that was stored with its defaults is valid, and means the same", () => {
  const policy = restartPolicy.parse({ until, windows: [{}], preflight: {}, concurrency: { podsPerNode: 1 } });
  expect(restartPolicy.parse(JSON.parse(JSON.stringify(policy)))).toEqual(policy);
});

test.each([
  [{ until: undefined }, "until: give until or triggers"],
  [{ until: {} }, "until: give one of confined, container, annotation and label"],
  [{ until: { confined: true, label: "a" } }, "until: give one of"],
  [{ until: { label: "a", image: "b" } }, "until.image: needs container"],
  [{ where: { container: "a", value: "b" } }, "where.value: needs annotation or label"],
  [{ statefulsets: "restart" }, "statefulsets: no such field"],
  [{ statefulSets: true }, 'statefulSets: Invalid option: expected one of "skip"|"restart"'],
  [{ concurrency: { workload: 2 } }, "concurrency.workload: no such field"],
  [{ concurrency: { workloads: 0 } }, "concurrency.workloads: expected a whole number from 1"],
  [{ concurrency: { pods: "0%" } }, "concurrency.pods: expected a whole number from 1"],
  [{ concurrency: { pods: "101%" } }, "concurrency.pods: expected a whole number from 1"],
  [{ concurrency: { podsPerNode: "3" } }, "concurrency.podsPerNode: expected a whole number from 1"],
  [{ soak: 30 }, "soak: expected a duration with a unit"],
  [{ podTimeout: "0s" }, "podTimeout: must be longer than zero"],
  [{ maxFailures: -1 }, "maxFailures: "],
  [{ allowDowntime: ["shop/a", "cart"] }, 'allowDowntime[1]: expected "namespace/name"'],
  [{ namespaces: ["shop/*"] }, "namespaces[0]: expected a namespace's name"],
  [{ recordNamespace: "kube-*" }, "recordNamespace: expected the exact name"],
  [{ through: "stateles" }, "through: expected one of canary, stateless, stateful, daemons"],
  [{ stages: [{ name: "all" }], through: "canary" }, "through: expected one of all"],
  [{ stages: [] }, "stages: "],
  [{ stages: [{ name: "a", percent: 5 }, { name: "a" }] }, "stages[1].name: an earlier stage has this name"],
  [{ stages: [{ name: "a" }, { name: "b" }] }, "stages[0]: takes all the rest, so it must come last"],
  [{ stages: [{ name: "a", percent: 0 }] }, "stages[0].percent: "],
  [{ selector: { app: "web" } }, "selector.app: no such field"],
  [{ selector: { matchExpressions: [{ key: "a", operator: "In" }] } }, "selector.matchExpressions[0].values: In and"],
  [{ windows: [{ hours: "9-17" }] }, "windows[0].hours: expected two different times"],
  [{ windows: [{ hours: "09:00-09:00" }] }, "windows[0].hours: expected two different times"],
  [{ windows: [{ timeZone: "Mars/Olympus" }] }, "windows[0].timeZone: expected an IANA time zone"],
  [{ windows: [{ days: ["Monday"] }] }, "windows[0].days[0]: "],
  [{ injector: {} }, "injector: give one of kubearmor, webhook and optOut"],
  [{ injector: { optOut: { value: "false" } } }, "injector.optOut: give one of label and annotation"],
  [{ preflight: { img: "pause" } }, "preflight.img: no such field"],
  [{ preflight: "yes" }, "preflight: expected true, false or an object"],
  [{ gates: [{}] }, "gates[0]: give one of http, prometheus and resource"],
  [{ gates: [{ http: { url: "ftp://localhost" } }] }, "gates[0].http.url: expected an http or https URL"],
  [{ gates: [{ prometheus: { url: "http://localhost", query: "up" } }] }, "gates[0].prometheus: give min, max or both"],
])("%j is refused: %s", (input, expected) => {
  expect(complaintOf(input)).toContain(`\n  ${expected}`);
});

test("one error names every wrong field, and quotes no value", () => {
  const complaint = complaintOf({ soak: "hunter2", prefer: "hunter2", gates: [{ http: { url: "hunter2" } }] });
  expect(complaint.split("\n").map((line) => line.split(":")[0].trim())).toEqual([
    "The policy is not valid",
    "prefer",
    "soak",
    "gates[0].http.url",
  ]);
  expect(complaint).not.toContain("hunter2");
});

test("a gate is stored without its headers, user, password and query", () => {
  const endpoint = { url: "https://me:hunter2@localhost:9090/?key=hunter2", headers: { Authorization: "hunter2" } };
  const { gates } = parse({ until, gates: [{ http: endpoint }, { prometheus: { ...endpoint, query: "up", min: 1 } }] });
  const stored = JSON.stringify(gates.map(withoutCredentials));
  expect(stored).toContain("https://localhost:9090");
  expect(stored).not.toContain("hunter2");
});
