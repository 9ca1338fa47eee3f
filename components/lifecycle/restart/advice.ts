/** The SDK's advice names the arguments of `StagedRestart`. On `KubeArmor` the user wrote them under `restart`. */
import type { Report } from "../../../sdk/model/report.ts";
import type { Context } from "../host/lifecycle.ts";

/** No name in Kubernetes has a capital, so these cannot be a workload's. */
const UNMISTAKABLE =
  /allowDowntime|allowDataLoss|warmUp|allowOperatorOwned|stopFirst|dropContainers|statefulSets|daemonSets|maxDuration|maxFailures|podTimeout|onDrift|whileHalted|recordNamespace|logTail/;
/** Those that are also plain words count in backticks, with a member, or in a phrase that makes them arguments. */
const IN_CONTEXT =
  /(?<=`)(?:exclude|triggers|through|stages|namespaces|after|bake|soak|rollback)(?=`)|preflight(?=\.[a-z])|(?:gates|after)(?=\[)|(?<=change )through(?= to)|(?<=until )through(?= changes)/;
const ARGUMENT = new RegExp(`(?<![\\w./-])(?:${UNMISTAKABLE.source}|${IN_CONTEXT.source})`, "g");

export function isPartOfKubeArmor(urn: string): boolean {
  return urn.includes("kubearmor:index:KubeArmor$kubearmor:index:StagedRestart$");
}

/** Rewords a message for the resource with this URN. Doing so twice changes nothing more. */
export function asWritten(urn: string, text: string): string {
  if (!isPartOfKubeArmor(urn)) return text;
  return text
    .replace(ARGUMENT, "restart.$&")
    .replace(/(?<=named in |In )`restart\.exclude`(?! or)/g, "$& or `injection.exempt`")
    .replaceAll("lacks what until asks for", "is not as `injection` asks");
}

export function reportAsWritten(urn: string, report: Report): Report {
  const reworded = <T extends Pick<Report, "detail" | "notes">>(part: T): T => ({
    ...part,
    ...(part.detail !== undefined && { detail: asWritten(urn, part.detail) }),
    ...(part.notes && { notes: part.notes.map((note) => asWritten(urn, note)) }),
  });
  return { ...reworded(report), workloads: report.workloads.map(reworded) };
}

/** The same context, with a log that rewords what it is given. */
export function rewording(context: Context): Context {
  const { urn, log } = context;
  return {
    ...context,
    log: {
      info: (message) => log.info(asWritten(urn, message)),
      warn: (message) => log.warn(asWritten(urn, message)),
      status: (message) => log.status(message),
    },
  };
}
