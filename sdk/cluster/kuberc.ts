/** The policy on credential plugins in kubectl's preferences file. @kubernetes/client-node applies it. */
import { existsSync } from "node:fs";
import path from "node:path";
import type { ExecCredentialPluginPolicy } from "@kubernetes/client-node";
import { InputError, messageOf } from "../model/errors.ts";
import { printable } from "../model/wording.ts";
import { type Host, readText } from "./host.ts";
import { parseYamlDocuments } from "./yaml-documents.ts";

const VERSIONS = /^kubectl\.config\.k8s\.io\/v1(alpha1|beta1)?$/;

interface Preference extends ExecCredentialPluginPolicy {
  apiVersion?: string;
  kind?: string;
}

/** The program to start for a kubeconfig's `exec.command`. It rejects with an InputError if kuberc forbids that. */
export async function permittedCommand(command: string, host: Host): Promise<string> {
  const file = findKuberc(host);
  const policy = file ? readPreference(file) : {};
  if (policy.credentialPluginPolicy === undefined && policy.credentialPluginAllowlist === undefined) return command;
  // The package's index lacks the check, and takes a second to load.
  const library = await import("@kubernetes/client-node/dist/exec_credential_policy.js");
  try {
    return library.checkExecCredentialPluginPolicy(policy, command, host.env);
  } catch (error) {
    const cause = printable(messageOf(error));
    throw new InputError(
      error instanceof library.ExecCredentialPluginDeniedError
        ? `The kuberc ${file} forbids the kubeconfig's plugin. ${cause}. ` +
            "Allow it there with credentialPluginPolicy and credentialPluginAllowlist, or use other credentials."
        : `The kuberc ${file} is not valid: ${cause}. Correct credentialPluginPolicy or credentialPluginAllowlist.`,
    );
  }
}

function findKuberc({ env, home }: Host): string | undefined {
  if (env.KUBERC === "off" || env.KUBECTL_KUBERC?.toLowerCase() === "false") return undefined;
  const usual = path.join(home, ".kube", "kuberc");
  return env.KUBERC || (existsSync(usual) ? usual : undefined);
}

/**
 * Like kubectl, and unlike the library's reader, it takes the first document of a version that it knows. Where kubectl
 * warns of a file that it cannot read and goes on, this refuses: the file may be meant to forbid the plugin.
 */
function readPreference(file: string): Preference {
  const subject = `The kuberc ${file}`;
  const documents = [...parseYamlDocuments(readText(file, `the kuberc ${file}`), subject)].filter(Boolean);
  const found = (documents as Preference[]).find(
    ({ apiVersion = "", kind }) => kind === "Preference" && VERSIONS.test(apiVersion),
  );
  if (found || documents.length === 0) return found ?? {};
  throw new InputError(
    `${subject} has no Preference of kubectl.config.k8s.io/v1beta1. Correct its apiVersion and kind, or set KUBERC=off.`,
  );
}
