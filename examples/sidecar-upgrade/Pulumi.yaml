name: sidecar-upgrade
description: Moves every pod that has an Istio sidecar to a new version of it.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
