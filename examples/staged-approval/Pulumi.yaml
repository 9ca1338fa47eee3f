name: staged-approval
description: Restarts one stage at a time, each approved by a change of configuration.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
