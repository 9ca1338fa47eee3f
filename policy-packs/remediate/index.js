// A package cannot import itself by name from under another package.json.
import { servePack } from "../../dist/policy-packs/serve.js";

servePack("kubearmor-remediate", { remediate: true });
