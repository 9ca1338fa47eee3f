// Starts a real node and leaves it running, to explore by hand: npm run node:start -- [apparmor|bpf]
import { startNode } from "./harness/index.ts";

const { vm, kubeconfig } = await startNode(process.argv[2] === "bpf" ? "bpf" : "apparmor", { debianImages: true });
console.log(`The node is Ready, under ${vm.accelerator}. Until this process ends, reach it with:`);
console.log(`  nsenter --net --target=${process.pid} env KUBECONFIG=${kubeconfig} bash`);
