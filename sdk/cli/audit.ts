import { type Command, InvalidArgumentError, Option } from "commander";
import type { Scope } from "../audit/scope.ts";
import { InputError } from "../model/errors.ts";
import { printable } from "../model/wording.ts";
import { addCommonOptions, type CommonOptions, EXIT, print, printJson, withCluster } from "./conventions.ts";

interface Options extends CommonOptions {
  sarif?: boolean;
  patch?: boolean;
  strict?: boolean;
  config?: string;
  criticalNamespace?: string[];
}

function addNamespace(name: string, earlier: string[] = []): string[] {
  if (!/^[a-z0-9-]{1,63}$/.test(name)) throw new InvalidArgumentError("Expected the exact name of one namespace.");
  return [...earlier, name];
}

async function read(files: string[], { kubeconfig, context }: Options): Promise<Scope[]> {
  if (files.length === 0) {
    const { readCluster } = await import("../audit/live.ts");
    return [await withCluster({ kubeconfig, context }, readCluster)];
  }
  if (kubeconfig !== undefined || context !== undefined) {
    throw new InputError(
      "audit reads files or a cluster, not both: leave out the files, or --kubeconfig and --context",
    );
  }
  return (await import("../audit/files.ts")).readFiles(files).catch(inOneLine);
}

/** These errors name files, objects and keys, where a line break could forge a line of the output. */
function inOneLine(error: unknown): never {
  throw error instanceof InputError ? new InputError(printable(error.message)) : error;
}

async function run(files: string[], options: Options, version: string | undefined): Promise<void> {
  const configuration =
    options.config === undefined
      ? undefined
      : await (await import("../audit/configuration.ts")).readConfiguration(options.config);
  const scopes = await read(files, options);
  const { audit, repairs } = await import("../audit/audit.ts");
  const settings = { configuration, criticalNamespaces: options.criticalNamespace, strict: options.strict };
  const result = await audit(scopes, settings).catch(inOneLine);
  process.exitCode = result.findings.some(({ severity }) => severity === "block") ? EXIT.blocked : EXIT.fine;
  if (options.json) printJson(result.findings);
  else if (options.sarif) printJson((await import("../report/sarif.ts")).toSarif(result, version));
  else if (options.patch) printJson((await import("../report/patches.ts")).toComponent(repairs(scopes, settings)));
  else print((await import("../report/findings-table.ts")).formatFindings(result));
}

export function registerAudit(program: Command): void {
  addCommonOptions(program.command("audit"))
    .description("check webhooks and KubeArmor installs, in files or in a cluster; it only reads")
    .argument("[files...]", "manifests, folders, exported stacks, or - for standard input; without any, the cluster")
    .addOption(new Option("--sarif", "print SARIF in place of text").conflicts("json"))
    .addOption(
      new Option("--patch", "print the automatic fixes, as a Kustomize component").conflicts(["json", "sarif"]),
    )
    .option("--strict", "fail on what could not be checked, too")
    .option("--config <file>", "levels, settings and waivers, as for --policy-pack-config")
    .option("--critical-namespace <name>", "a namespace whose pods nodes depend on; repeat it for more", addNamespace)
    .action((files: string[], options: Options) => run(files, options, program.version()));
}
