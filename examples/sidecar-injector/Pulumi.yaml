name: sidecar-injector
description: Installs a small sidecar injector behind a safe webhook, and rolls its sidecar out.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
