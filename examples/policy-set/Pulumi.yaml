name: policy-set
description: KubeArmor policies from a folder of YAML, tried over several short updates.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
