import { existsSync } from "node:fs";
import { mkdir, readdir, readlink, rm, symlink } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { announce, findProgram, pathFolders, runQuietly, SetupError } from "./programs.js";
import { TOOLS } from "./tools.js";

export const toolCache = () =>
  path.resolve(
    process.env.PULUMI_KUBEARMOR_TOOLS ||
      path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "pulumi-kubearmor"),
  );

const entryOf = (name, tool) => path.join(toolCache(), `${name}-${tool.version}`);
const holds = (folder, tool) => tool.binaries.every((binary) => existsSync(path.join(folder, binary)));

/** The folder that holds a tool's binaries: in the cache, or else a suitable one on PATH. */
export async function findTool(name, tool = TOOLS[name]) {
  const cached = path.join(entryOf(name, tool), "bin");
  if (holds(cached, tool)) return cached;
  for (const folder of [...pathFolders(), ...(tool.alsoIn ?? [])].filter((folder) => holds(folder, tool))) {
    const probe = runQuietly(path.join(folder, tool.binaries[0]), tool.versionArgs ?? ["--version"], {
      timeout: 20_000,
    });
    if (tool.suitable?.(await probe.catch(() => ""))) return folder;
  }
  return undefined;
}

/** Like `findTool`, installing the tool if need be. */
export async function ensureTool(name, tool = TOOLS[name]) {
  const found = await findTool(name, tool);
  if (found) return found;
  refuseUnless({ [name]: tool });
  const entry = entryOf(name, tool);
  await announce(`Installing ${name} ${tool.version} into ${toolCache()}, once`, tool.takes, () =>
    install(entry, tool),
  );
  return path.join(entry, "bin");
}

/** Installs several tools, after naming at once all that cannot be installed here. */
export async function ensureTools(names) {
  const missing = {};
  for (const name of names) if (!(await findTool(name))) missing[name] = TOOLS[name];
  refuseUnless(missing);
  for (const name of Object.keys(missing)) await ensureTool(name);
}

function refuseUnless(tools) {
  const problems = Object.entries(tools).flatMap(([name, tool]) => {
    const stuck = tool.steps.find(({ needs }) => needs && !findProgram(...needs));
    return stuck ? `${name} is missing. Install ${tool.byHand}, or put ${stuck.needs.join(" or ")} on PATH.` : [];
  });
  if (problems.length > 0) throw new SetupError(problems.join("\n"));
}

/**
 * Each attempt fills a folder of its own, and the cache's entry is a link to the first that finishes. So an entry is
 * never half made, no lock can go stale, and a conda environment, which cannot be moved, stays where it was created.
 */
async function install(entry, tool) {
  await mkdir(toolCache(), { recursive: true });
  await removeAbandonedAttempts(entry);
  const attempt = `${entry}.attempt-${process.pid}`;
  try {
    for (const { needs, run } of tool.steps) await run(attempt, needs && findProgram(...needs));
    await symlink(path.basename(attempt), entry);
  } catch (error) {
    await rm(attempt, { recursive: true, force: true });
    if (holds(path.join(entry, "bin"), tool)) return;
    const wayOut = error.code === "EEXIST" ? `Delete the damaged ${entry}` : `Install ${tool.byHand}`;
    throw new SetupError(`${error.message}\n${wayOut}, and try again.`);
  }
}

async function removeAbandonedAttempts(entry) {
  const prefix = `${path.basename(entry)}.attempt-`;
  for (const name of await readdir(toolCache())) {
    if (!name.startsWith(prefix) || isAnotherProcess(Number(name.slice(prefix.length)))) continue;
    if (name === (await readlink(entry).catch(() => undefined))) continue;
    await rm(path.join(toolCache(), name), { recursive: true, force: true });
  }
}

function isAnotherProcess(pid) {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return error.code === "EPERM";
  }
}
