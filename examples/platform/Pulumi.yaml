name: platform
description: KubeArmor on two clusters, with policies; on one as a whole, and on the other part by part.
runtime:
  name: nodejs
  options:
    typescript: false # Node runs TypeScript by itself
main: index.ts
