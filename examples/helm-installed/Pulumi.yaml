name: helm-installed
description: Confines a running fleet under a KubeArmor that Helm installed.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
