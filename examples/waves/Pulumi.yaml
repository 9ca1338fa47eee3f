name: waves
description: Restarts a staging cluster, and production only once that is complete.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
