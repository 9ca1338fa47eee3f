import type { Command } from "commander";
import { print, printJson } from "./conventions.ts";

export function registerPolicyInit(program: Command): void {
  program
    .command("policy")
    .description("work with policy packs")
    .command("init")
    .description("write a self-contained policy pack, to configure and publish as your own")
    .argument("<folder>", "a new or empty folder; the pack takes its name")
    .option("--json", "print JSON in place of text")
    .action(async (folder: string, { json }: { json?: boolean }) => {
      const name = (await import("./policy-init-files.ts")).writePack(folder);
      if (json) return printJson({ name, folder });
      print(`Wrote the policy pack ${name} to ${folder}. In that folder:`);
      print("  npm install             fetches its dependencies");
      print("  config.json             holds its levels, settings and waivers");
      print("  pulumi policy publish   publishes it; or pass the folder to --policy-pack");
    });
}
