name: quickstart
description: Install KubeArmor, and confine the running pods in stages if `restart` is configured.
runtime:
  name: nodejs
  options:
    typescript: false # Node strips the types itself.
main: examples/quickstart/index.ts
