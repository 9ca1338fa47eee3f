name: stack-waves
description: Takes an upgrade of the agents and a policy through waves of stacks, one for each cluster.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
