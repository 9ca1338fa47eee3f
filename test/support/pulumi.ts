import { mkdirSync, readdirSync, readFileSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { parse, stringify } from "yaml";
import { ensureTool } from "../../scripts/toolchain/install.js";
import { ROOT } from "../../scripts/toolchain/programs.js";
import { TOOLS } from "../../scripts/toolchain/tools.js";
import { startProcess, temporaryDirectory, type Exit, type ProcessOptions, type RunningProcess } from "./processes.ts";

export interface StackOptions {
  /** A path. It becomes KUBECONFIG, and so the default provider's; the user's own is never seen. */
  kubeconfig?: string;
  /** The source of index.ts in a new project, which can import this package and its peers by name. */
  program?: string;
  /** Or the folder of an existing project, in which nothing is written. */
  directory?: string;
  /** Of a new project. @default "test" */
  project?: string;
  /** @default "test" */
  stack?: string;
  /** Values of any shape; a key without a colon belongs to the project. */
  config?: Record<string, unknown>;
  /** Names in scripts/toolchain/tools.js of more plugins to provide. */
  plugins?: string[];
  /** Load all of Pulumi's SDK, ts-node included, as a user's program does. See pulumi-preload.cjs. */
  wholeSdk?: boolean;
  env?: NodeJS.ProcessEnv;
  onOutput?: ProcessOptions["onOutput"];
}

export const ENFORCE_PACK = path.join(ROOT, "policy-packs", "enforce");

/** Another build of the Kubernetes provider can stand under the pinned version's name. */
const REPLACED = { "pulumi-resource-kubernetes": process.env.KUBERNETES_PROVIDER };

const PRELOAD = `--require=${JSON.stringify(path.join(import.meta.dirname, "pulumi-preload.cjs"))}`;

const READ_CONFIG = ["preview", "up", "refresh", "destroy", "config"];

/** A stack for the real Pulumi CLI, with a private home and a file backend. */
export async function createStack(options: StackOptions) {
  const { stack = "test", project = "test" } = options;
  const scratch = temporaryDirectory("pulumi");
  const directory = options.directory ?? createProject(path.join(scratch, "project"), project);
  const configFile = path.join(scratch, `Pulumi.${stack}.yaml`);
  const bin = await ensureTool("pulumi");
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(PULUMI_|KUBERNETES_SERVICE_)/.test(name))),
    PATH: [bin, path.dirname(process.execPath), process.env.PATH].join(path.delimiter),
    KUBECONFIG: options.kubeconfig ?? path.join(scratch, "no-kubeconfig"),
    PULUMI_HOME: await createHome(path.join(scratch, "home"), ["pulumi-kubernetes", ...(options.plugins ?? [])]),
    PULUMI_BACKEND_URL: pathToFileURL(scratch).href,
    PULUMI_STACK: stack,
    PULUMI_CONFIG_PASSPHRASE: "sandbox",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    PULUMI_IGNORE_AMBIENT_PLUGINS: "true",
    // A dozen short-lived processes start for each command: spare them loading, compiling and collecting.
    NODE_OPTIONS: options.wholeSdk ? undefined : `${PRELOAD} --max-semi-space-size=64`,
    // The whole SDK sets a flag of V8's, which then rejects what was compiled without it.
    NODE_COMPILE_CACHE: path.join(ROOT, "node_modules", ".cache", options.wholeSdk ? "pulumi-whole" : "pulumi"),
    GOGC: "400",
    ...options.env,
  };

  const launch = (args: string[], more = {}): RunningProcess => {
    const flags = ["--non-interactive", "--color=never"];
    if (READ_CONFIG.includes(args[0]!)) flags.push(`--config-file=${configFile}`);
    return startProcess(path.join(bin, "pulumi"), [...args, ...flags], {
      cwd: directory,
      env: { ...env, ...more },
      onOutput: options.onOutput,
    });
  };
  /** Starts any command, for tests that interrupt one. */
  const start = (...args: string[]) => launch(args);
  /** Resolves whatever the exit code. Nothing interrupts it, so Pulumi need not write the state after every step. */
  const run = (...args: string[]): Promise<Exit> => launch(args, { PULUMI_SKIP_CHECKPOINTS: "true" }).exited;
  const quietly = async (...args: string[]) => {
    const { code, stdout, output } = await startProcess(path.join(bin, "pulumi"), args, { cwd: directory, env }).exited;
    if (code !== 0) throw new Error(`pulumi ${args.join(" ")} failed:\n${output}`);
    return stdout;
  };
  const setProgram = (source: string) => writeFileSync(path.join(directory, "index.ts"), source);
  if (options.program !== undefined) setProgram(options.program);

  // `stack init` writes its settings beside Pulumi.yaml, so it runs on a stand-in for the project.
  const { name } = parse(readFileSync(path.join(directory, "Pulumi.yaml"), "utf8"));
  writeFileSync(path.join(scratch, "Pulumi.yaml"), JSON.stringify({ name, runtime: "nodejs" }));
  await quietly("stack", "init", stack, `--cwd=${scratch}`);
  const settings = parse(readFileSync(configFile, "utf8"));
  /** Replaces all of it. */
  const setConfig = (values: object) => {
    const config = Object.entries(values).map(([key, value]) => [key.includes(":") ? key : `${name}:${key}`, value]);
    writeFileSync(configFile, stringify({ ...settings, config: Object.fromEntries(config) }, { version: "1.1" }));
  };
  setConfig(options.config ?? {});

  return {
    directory,
    env,
    start,
    run,
    setProgram,
    setConfig,
    /** Has a new project load this package from another folder, such as an earlier release's. */
    usePackage(folder: string) {
      const link = path.join(directory, "node_modules", "pulumi-kubearmor");
      unlinkSync(link);
      symlinkSync(folder, link);
    },
    /** Lets a new project's program call the `kubearmor` plugin, as a generated SDK does. See `remoteComponent`. */
    usePlugin() {
      const launcher = `#!/bin/sh\nexec node "${path.join(ROOT, "dist", "components", "plugin", "main.js")}" "$@"\n`;
      writeFileSync(path.join(directory, "pulumi-resource-kubearmor"), launcher, { mode: 0o755 });
      const file = path.join(directory, "Pulumi.yaml");
      const plugins = { providers: [{ name: "kubearmor", path: "." }] };
      writeFileSync(file, JSON.stringify({ ...parse(readFileSync(file, "utf8")), plugins }));
    },
    preview: (...args: string[]) => run("preview", ...args),
    up: (...args: string[]) => run("up", "--yes", "--skip-preview", ...args),
    refresh: (...args: string[]) => run("refresh", "--yes", "--skip-preview", ...args),
    destroy: (...args: string[]) => run("destroy", "--yes", "--skip-preview", ...args),
    outputs: async (): Promise<any> => JSON.parse(await quietly("stack", "output", "--json")),
    /** The stored state, secrets encrypted. */
    state: async (): Promise<any> => JSON.parse(await quietly("stack", "export")).deployment,
  };
}

export type Stack = Awaited<ReturnType<typeof createStack>>;

/** A statement that has the plugin make a component. */
export const remoteComponent = (type: string, name: string, args: object): string =>
  `new (await import("@pulumi/pulumi")).ComponentResource("kubearmor:index:${type}", "${name}", ${JSON.stringify(args)}, {}, true);`;

function createProject(directory: string, name: string): string {
  const modules = path.join(directory, "node_modules");
  mkdirSync(modules, { recursive: true });
  symlinkSync(ROOT, path.join(modules, "pulumi-kubearmor"));
  for (const name of ["@pulumi", "yaml"]) symlinkSync(path.join(ROOT, "node_modules", name), path.join(modules, name));
  // Node strips the types, which is twice as quick as ts-node.
  const runtime = { name: "nodejs", options: { typescript: false } };
  writeFileSync(path.join(directory, "Pulumi.yaml"), JSON.stringify({ name, runtime, main: "index.ts" }));
  writeFileSync(path.join(directory, "package.json"), JSON.stringify({ name, type: "module" }));
  return directory;
}

async function createHome(home: string, plugins: string[]): Promise<string> {
  for (const name of plugins) {
    const source = await ensureTool(name);
    const target = path.join(home, "plugins", (TOOLS as any)[name].plugin);
    mkdirSync(target, { recursive: true });
    const files = readdirSync(source).filter((file) => file.startsWith("pulumi-"));
    for (const file of files) symlinkSync(REPLACED[file] ?? path.join(source, file), path.join(target, file));
  }
  return home;
}
